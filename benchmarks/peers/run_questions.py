"""Answers questions of the db-benchmark as CSV: one on DuckDB, or on Spark each that it is sent."""

import sys
from pathlib import Path

from benchmarks.peers import serve
from benchmarks.peers.questions import COLUMNS, QUESTIONS


def on_duckdb(folder: str, cores: str, output: str) -> None:
    import duckdb

    Path(output).mkdir()
    with duckdb.connect(config={"threads": cores, "preserve_insertion_order": False}) as connection:
        for table, columns in COLUMNS.items():
            layout = f"header = true, auto_detect = false, columns = {columns}"
            connection.execute(
                f"CREATE VIEW \"{table}\" AS FROM read_csv('{folder}/{table}/*.csv', {layout})"
            )
        connection.execute(f"COPY ({QUESTIONS[Path(output).name]}) TO '{output}/part-0.csv'")


def on_spark(folder: str, cores: str) -> None:
    from pyspark.sql import SparkSession

    from benchmarks.peers.run_spark import configuration

    settings = configuration().set("spark.sql.shuffle.partitions", cores).setMaster(f"local[{cores}]")
    with SparkSession.builder.config(conf=settings).getOrCreate() as session:
        for table, columns in COLUMNS.items():
            schema = ", ".join(f"{name} {kind}" for name, kind in columns.items())
            session.read.csv(f"{folder}/{table}", schema, header=True).createTempView(table)
        serve(lambda output: session.sql(QUESTIONS[Path(output).name]).write.csv(output, header=True))


if __name__ == "__main__":
    {"duckdb": on_duckdb, "spark": on_spark}[sys.argv[1]](*sys.argv[2:])
