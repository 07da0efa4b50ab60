"""The reader of SQL databases. It uses SQLAlchemy."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from mapreduce.formats.base.reader import Reader
from mapreduce.formats.extras import require
from mapreduce.storage.client import StorageClient
from mapreduce.storage.inputs import InputFile


class Sql(Reader):
    """Is both an input and its reader. It gives (the table's name, a row as a dict).

    Tasks read ranges of the column `split_by`, which by default is a table's primary key. `parameters` are
    bound to a query's `:names`.
    """

    def __init__(
        self,
        url: str | os.PathLike[str],
        table_or_query: str,
        split_by: str | None = None,
        *,
        parameters: Mapping[str, Any] | None = None,
    ) -> None:
        require("sql", "sqlalchemy", by="Sql")
        from mapreduce.formats.sql.urls import parsed, shown

        if not (isinstance(table_or_query, str) and isinstance(split_by, str | None)):
            raise TypeError("a table, a query and split_by are each given as a string")
        if re.match(r"[\w+]+://", table_or_query):
            raise ValueError("the URL comes first, and then the table or the query")
        self._url = parsed(url)
        self.table_or_query, self.split_by, self.parameters = table_or_query, split_by, dict(parameters or {})
        words = " ".join(table_or_query.split())
        self.name = f"{words if len(words) <= 60 else words[:57] + '...'} in {shown(self._url)}"

    def __fspath__(self) -> str:
        """Return its name among a job's inputs, which has no password."""
        return self.name

    def __repr__(self) -> str:
        return f"<Sql {self.name}>"

    def __reduce__(self) -> Any:
        raise TypeError("an Sql input may hold a password, so it cannot be sent to tasks")

    def find(self, patterns: Sequence[str], client: StorageClient) -> tuple[Reader, list[InputFile]]:
        from mapreduce.formats.sql.dividing import divided

        return divided(self._url, self.name, self.table_or_query, self.parameters, self.split_by, client)
