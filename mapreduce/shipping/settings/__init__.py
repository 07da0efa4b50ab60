"""The program's settings: all that it has set outside the job's objects and the user's modules.

Each module here reads one kind on the client, as `Setting`s whose functions write it in a task process.
`gathering` asks them all.
"""
