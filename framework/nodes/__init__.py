"""Thin shells that own the sockets, disks and clocks, and carry out what the roles decide."""
