"""Revenue for each product, from CSV, JSON Lines or Parquet."""

import sys
from pathlib import Path

import duckdb

if __name__ == "__main__":
    source, output, cores = sys.argv[1:]
    Path(output).mkdir()
    suffix = next(Path(source).iterdir()).suffix
    query = f"SELECT product, sum(quantity * cents)::BIGINT FROM '{source}/*{suffix}' GROUP BY product"
    with duckdb.connect(config={"threads": cores, "preserve_insertion_order": False}) as connection:
        connection.execute(f"COPY ({query}) TO '{output}/part-0' (FORMAT csv, DELIMITER '\t', HEADER false)")
