"""The bodies of stages. They run in task processes, and only they call the user's code."""
