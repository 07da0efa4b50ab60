"""A dataset runs as an ordinary job: on any engine, with a context, and with any kind of output."""

import gzip
from pathlib import Path

import pytest

import mapreduce as mr
from mapreduce.formats import Xml
from mapreduce.graph import Components, GraphJob
from mapreduce.reducers import Count, Sum


@pytest.fixture
def sales():
    Path("sales/late").mkdir(parents=True)
    Path("sales/a.csv").write_text("user,cents\n1,600\n2,450\n1,300\n")
    Path("sales/b.csv").write_text("user,cents\n2,5\n")
    Path("sales/late/c.csv.gz").write_bytes(gzip.compress(b"user,cents\n3,1400\n"))
    return mr.read_csv("sales", types={"user": int, "cents": int})


@pytest.fixture
def users():
    return mr.from_items([{"user": 1, "country": "NZ"}, {"user": 2, "country": "PE"}])


def test_a_pipeline_with_a_join_gives_the_same_on_every_engine(sales, users, engine):
    located = sales.filter(lambda sale: sale["cents"] > 5).join(users, "user", "left", memory=200)
    totals = located.group_by("country").aggregate(orders=Count(), cents=Sum("cents"))
    result = totals.sort("cents", reverse=True).write_csv("out", cluster=engine)
    written = "".join(Path(part).read_text() for part in result.files)
    assert written == "country,orders,cents\n,1,1400\nNZ,2,900\nPE,1,450\n"


def test_like_input_keeps_the_files_apart_through_a_filter_and_a_join(sales, users):
    located = sales.filter(lambda sale: sale["cents"] > 5).join(users, "user", "left", memory=200)
    located.select("cents", "country").write_csv("out", like_input=True)
    assert Path("out/a.csv").read_text() == "cents,country\n600,NZ\n450,PE\n300,NZ\n"
    assert Path("out/b.csv").read_text() == "cents,country\n"
    assert gzip.decompress(Path("out/late/c.csv.gz").read_bytes()) == b"cents,country\n1400,\n"


def test_like_input_keeps_the_files_apart_while_records_are_numbered_across_them(sales):
    sales.enumerate().limit(4).map(lambda pair: {"n": pair[0]}).write_csv("out", like_input=True)
    assert [Path(f"out/{name}.csv").read_text() for name in "ab"] == ["n\n0\n1\n2\n", "n\n3\n"]
    assert gzip.decompress(Path("out/late/c.csv.gz").read_bytes()) == b"n\n"


def test_like_input_refuses_records_that_have_left_their_files(sales, users):
    for ds in (sales.sort("cents"), sales.shuffle(), sales.distinct(), sales.union(sales), users):
        with pytest.raises(ValueError, match="must come from one read"):
            ds.write_csv("out", like_input=True)


class Convert:
    def __init__(self):
        self.rate = int(Path(mr.context().file("rate.txt")).read_text())
        with open("made.log", "a") as log:
            log.write("made\n")

    def __call__(self, sale):
        mr.context().count("cents", sale["cents"])
        return {"file": mr.context().path, "yen": sale["cents"] * self.rate}


def test_a_class_is_made_once_and_the_context_has_counters_side_files_and_the_path(sales, run_together):
    Path("rate.txt").write_text("2")
    found = run_together({"yen": sales.map(Convert, files=["rate.txt"], split_size=10)})
    files = ["sales/a.csv"] * 3 + ["sales/b.csv", "sales/late/c.csv.gz"]
    assert found.records["yen"] == [
        {"file": file, "yen": yen} for file, yen in zip(files, [1200, 900, 600, 10, 2800], strict=True)
    ]
    assert found.counters == {"cents": 2755}
    assert found.stats["map_tasks"] > 1
    assert Path("made.log").read_text() == "made\n"


def is_large(sale):
    mr.context().count("asked")
    return sale["cents"] >= 450


def test_work_that_several_outputs_share_is_done_once(sales, run_together):
    large, small = sales.branch(is_large)
    found = run_together({"large": large, "small": small})
    cents = {name: [sale["cents"] for sale in rows] for name, rows in found.records.items()}
    assert cents == {"large": [600, 450, 1400], "small": [300, 5]}
    assert found.counters == {"asked": 5}


def test_a_dataset_can_be_the_input_of_a_step_and_be_made_of_one(sales):
    totals = mr.MapReduce(sales, lambda _, sale: [(sale["user"], sale["cents"])], Sum())
    assert list(mr.from_step(totals).sort(1)) == [(2, 455), (1, 900), (3, 1400)]


def test_a_graph_job_takes_a_dataset_of_edges():
    edges = mr.from_items([(2, 1), (3, 2), (5, 4)])
    assert dict(mr.mapreduce(GraphJob(edges, Components()))) == {1: 1, 2: 1, 3: 1, 4: 4, 5: 4}


def test_a_later_operation_that_asks_for_its_file_is_told_of_path_field(sales):
    later = sales.sort("cents")
    for ds in (
        later.map(lambda _: mr.context().path, skip_bad_records=9),
        later.map_batches(lambda _: mr.context().paths),
        sales.group_by("user").map_groups(lambda *_: [mr.context().path]),
        sales.persist().map(lambda _: mr.context().path),
    ):
        with pytest.raises(mr.JobFailed, match="as path_field= and"):
            list(ds)


def test_an_operation_skips_its_own_bad_records_and_none_that_cannot_be_read(sales):
    paths = sales.map(lambda sale: [1 // (sale["cents"] - 5), mr.context().path][1], skip_bad_records=9)
    assert list(paths) == ["sales/a.csv"] * 3 + ["sales/late/c.csv.gz"]
    Path("sales/b.csv").write_text("user,cents\n2,five\n")
    with pytest.raises(mr.JobFailed, match=r"reading sales/b\.csv"):
        list(paths)


def test_a_persisted_join_can_be_joined_again(users):
    twice = (
        users.join(users, "user", suffix="_b")
        .persist()
        .join(users.map(lambda _: {"user": 1, "country_b": 3}), "user", suffix="_c")
    )
    twice.limit(1).write_csv("out")
    assert Path("out/part-00000.csv").read_text() == "user,country,country_b,country_b_c\n1,NZ,NZ,3\n"


def test_path_field_and_read_files_name_each_file(sales):
    rows = (
        mr.read_csv("sales", path_field="file").select("file", "cents").filter(lambda row: row["cents"] < "4")
    )
    assert [tuple(row.values()) for row in rows] == [("sales/a.csv", "300"), ("sales/late/c.csv.gz", "1400")]
    assert list(mr.read_files("sales/b.csv")) == [{"path": "sales/b.csv", "data": b"user,cents\n2,5\n"}]
    with pytest.raises(mr.JobFailed, match="has a field 'user' already"):
        list(mr.read_csv("sales", path_field="user"))


def test_read_takes_any_reader():
    Path("shop.xml").write_text("<shop><item>tea</item><item>jam</item></shop>")
    assert list(mr.read("shop.xml", Xml("item")).map(lambda item: item.text)) == ["tea", "jam"]


def test_map_tables_gets_its_columns_from_files_and_from_operations(sales, run_together):
    compute = pytest.importorskip("pyarrow.compute")

    def doubled(table):
        return table.append_column("twice", compute.multiply(table["cents"], 2))

    dear = sales.filter(lambda sale: sale["cents"] > 450)
    found = run_together(
        {name: ds.map_tables(doubled, ["cents"]) for name, ds in [("all", sales), ("dear", dear)]}
    )
    assert found.records["all"] == [{"cents": n, "twice": 2 * n} for n in (600, 450, 300, 5, 1400)]
    assert found.records["dear"] == [{"cents": n, "twice": 2 * n} for n in (600, 1400)]
