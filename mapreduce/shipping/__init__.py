"""The user's code and the program's settings, to bytes on the client and back in a task process.

`packing` makes the `bundle` on the client, and `unpacking` opens it in a task. Each folder has one kind of
thing that travels, with the code for both ends side by side, since the two must agree.
"""
