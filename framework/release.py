"""This release's number. Nodes and clients of different releases refuse one another."""

RELEASE = "0.3.0"
