"""What a mapper needs of its records, which lets a reader spare itself work."""


class Wants:
    """Set by the operator once the mapper is set up, and before the first record is read."""

    def __init__(self) -> None:
        self.fields: frozenset[str] | None = None  # the only keys of a row that it can read, if known
        self.is_compiled = False  # It takes the evaluator's records, of which no objects are made.
        self.keeps_types = False  # A table writer will ask for the types of all the input's columns.

    @property
    def spares_objects(self) -> bool:
        """Whether some of the records' objects need not be made."""
        return self.is_compiled or self.fields is not None

    def among(self, names: list[str]) -> list[str]:
        """Return those of these fields that are needed."""
        return names if self.fields is None else [name for name in names if name in self.fields]
