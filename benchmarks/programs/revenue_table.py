"""Revenue for each product, with a TableMapper, from CSV, JSON Lines or Parquet."""

import sys
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from mapreduce import MapReduce, TableMapper, mapreduce
from mapreduce.formats import Csv, JsonLines, Parquet
from mapreduce.reducers import Sum


class Revenue(TableMapper):
    columns, key = ("product", "quantity", "cents"), "product"

    def map_table(self, table: Any) -> Any:
        return pa.table(
            {"product": table["product"], "revenue": pc.multiply(table["quantity"], table["cents"])}
        )


if __name__ == "__main__":
    types = {"quantity": int, "cents": int}
    readers = {".csv": Csv(types=types), ".jsonl": JsonLines(types=types), ".parquet": Parquet()}
    reader = readers[next(Path(sys.argv[1]).iterdir()).suffix]
    print(mapreduce(MapReduce(sys.argv[1], Revenue(), Sum(), sys.argv[2], reader=reader)).engine)
