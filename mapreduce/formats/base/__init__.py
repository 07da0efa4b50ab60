"""The classes that every reader and writer derives from."""
