"""Turns a graph of nodes into the framework's stages."""
