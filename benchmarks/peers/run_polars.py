"""Revenue for each product, from CSV, JSON Lines or Parquet."""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    source, output, os.environ["POLARS_MAX_THREADS"] = sys.argv[1:]
    import polars as pl

    Path(output).mkdir()
    suffix = next(Path(source).iterdir()).suffix
    scan = {".csv": pl.scan_csv, ".jsonl": pl.scan_ndjson, ".parquet": pl.scan_parquet}[suffix]
    totals = scan(f"{source}/*").group_by("product").agg((pl.col("quantity") * pl.col("cents")).sum())
    totals.sink_csv(f"{output}/part-0", separator="\t", include_header=False)
