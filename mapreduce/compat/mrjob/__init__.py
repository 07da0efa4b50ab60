"""Runs an mrjob script as it is. `api` is what the script imports, and the rest makes our steps of it."""
