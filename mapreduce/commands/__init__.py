"""The user's shell commands, for every kind of job that runs them: their text, files, input and exit."""
