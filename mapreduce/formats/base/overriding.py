"""Finds out whether the user's subclass of a reader or writer has overridden `read` or `write`."""


def comes_first(instance: object, simple: str, fast: str) -> bool:
    """Return whether a subclass overrides the method `simple` below every class that defines `fast`.

    A job calls `fast`, such as `batches`, which would otherwise bypass the user's `simple`, such as `read`.
    """
    for kind in type(instance).__mro__:
        if fast in vars(kind):
            return False
        if simple in vars(kind):
            return True
    return False
