"""Compiled modules that each serve one format or kind of job. A job loads only those that it uses.

Beside each `.pyx` are its types, in a `.pyi`, and a `.py` that stands in for it until it is built. Without
that, import-linter would not know the module.
"""
