"""Sockets: the transport, and requests that are repeated until they are answered."""
