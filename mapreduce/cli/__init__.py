"""Commands and terminal display."""
