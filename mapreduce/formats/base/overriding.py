"""Which of two methods a subclass of a reader or writer means to be used."""


def comes_first(instance: object, simple: str, fast: str) -> bool:
    """Whether `simple` is overridden further down than `fast`, which would otherwise bypass it."""
    members = (vars(kind) for kind in type(instance).__mro__)
    return fast not in next(own for own in members if simple in own or fast in own)
