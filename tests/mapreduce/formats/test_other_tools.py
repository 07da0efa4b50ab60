"""Other programs read a Parquet output by the folder's name alone."""

import shutil

import pytest

from mapreduce import Items, formats
from tests.support.jobs import as_pair, run
from tests.support.programs import write

pytestmark = pytest.mark.usefixtures("work")

CITIES = ["a/b", "..", "=", "%41", "New York", "Orlando", "ORLANDO", "Zürich", "ZÜRICH", "東\u3000京"]
ROWS = [{"n": n, "note": n or None, "year": 2025 + n % 2, "home city": city} for n, city in enumerate(CITIES)]


def outputs():
    pytest.importorskip("pyarrow", reason="needs the parquet extra")
    for folder, columns in {"plain": None, "partitioned": ["year", "home city"]}.items():
        for rows in ([ROWS[0] | {"year": 1999}], ROWS):  # Nothing of the first run may be left.
            writer = formats.Parquet(key=None, partition_by=columns)
            run(Items(enumerate(rows)), as_pair, None, folder, writer=writer, partitions=2, overwrite=True)
        yield folder
    # A table that has grown by the partition, and lost its first. The second run has no note but None.
    writer = formats.Parquet(key=None, partition_by=["year", "home city"])
    for rows in ([ROWS[1] | {"year": 1999}, *ROWS[1:5]], ROWS[:1], ROWS[4:]):
        run(Items(enumerate(rows)), as_pair, None, "grown", writer=writer, overwrite="partitions")
    shutil.rmtree("grown/year=1999")
    yield "grown"


def by_number(rows):
    return sorted(rows, key=lambda row: row["n"])


READERS = {
    "pandas": lambda pandas, folder: (
        pandas.read_parquet(folder).astype(object).replace({float("nan"): None}).to_dict("records")
    ),
    "polars": lambda polars, folder: polars.read_parquet(folder).to_dicts(),
    "duckdb": lambda duckdb, folder: duckdb.sql(f"from read_parquet('{folder}')").pl().to_dicts(),
    "pyarrow.parquet": lambda parquet, folder: parquet.read_table(folder).to_pylist(),
}


def test_pandas_polars_duckdb_and_pyarrow_read_the_folder():
    modules = {name: pytest.importorskip(name, reason="needs the dev extra") for name in READERS}
    for folder in outputs():
        for name, read in READERS.items():
            assert by_number(read(modules[name], folder)) == ROWS, name
        # A staged file never passes for data. Polars refuses the folder while one is there.
        write(f"{folder}/_temporary/job/attempt-1", "half a part")
        for name in READERS.keys() - {"polars"}:
            assert by_number(READERS[name](modules[name], folder)) == ROWS, name
        with pytest.raises(Exception, match="different file extensions"):
            READERS["polars"](modules["polars"], folder)


@pytest.mark.peers
def test_pyspark_reads_the_folder(monkeypatch, work):
    sql = pytest.importorskip("pyspark.sql", reason="needs the dev extra")
    if not shutil.which("java"):
        pytest.skip("needs Java")
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.setenv("LC_ALL", "C.UTF-8")  # or Java cannot open a name that is not ASCII
    with sql.SparkSession.builder.master("local[1]").config("spark.ui.enabled", False).getOrCreate() as spark:
        for folder in outputs():
            write(f"{folder}/_temporary/job/attempt-1", "half a part")
            assert by_number(row.asDict() for row in spark.read.parquet(str(work / folder)).collect()) == ROWS
