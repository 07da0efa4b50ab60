"""The user's code to bytes on the client (`packing`), and back in a task process (`unpacking`)."""
