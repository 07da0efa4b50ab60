"""Runs attempts in task processes, apart from the process that was given them."""
