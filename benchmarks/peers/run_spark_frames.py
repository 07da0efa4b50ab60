"""Revenue for each product, on PySpark's DataFrames. They get the schema, which spares them a pass."""

import os
import sys
from pathlib import Path

from pyspark.sql import SparkSession, functions

from benchmarks.peers import serve
from benchmarks.peers.run_spark import configuration


def revenue(session: SparkSession, path: Path, first: Path, output: str) -> None:
    if first.suffix == ".csv":
        with first.open() as file:
            names = file.readline().strip().split(",")
        schema = ", ".join(
            f"`{name}` {'long' if name in ('quantity', 'cents') else 'string'}" for name in names
        )
        table = session.read.csv(str(path), schema, header=True)
    elif first.suffix == ".jsonl":
        table = session.read.json(str(path), "product string, quantity long, cents long")
    else:
        table = session.read.parquet(str(path))
    table.groupBy("product").agg(functions.sum(table.quantity * table.cents)).write.csv(output, sep="\t")


if __name__ == "__main__":
    source, cores = Path(sys.argv[1]), sys.argv[2]
    first = min(source.iterdir())
    settings = configuration().set("spark.sql.shuffle.partitions", cores).setMaster(f"local[{cores}]")
    with SparkSession.builder.config(conf=settings).getOrCreate() as session:
        revenue(session, first, first, f"{os.environ['TMPDIR']}/warming")
        print("warm", flush=True)
        serve(lambda output: revenue(session, source, first, output))
