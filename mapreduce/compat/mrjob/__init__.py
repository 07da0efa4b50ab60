"""Runs an mrjob script as it is.

- The script imports `job`, and the modules of `api`, under mrjob's names.
- On the client, `script` runs it, and `runner` runs the steps that `translation` makes of its job.
- In a task, those steps' `adapters` call the script's functions through `tasks`.
"""
