"""A worker that lacks the submitter's package is mostly staged by changing the folder after packing."""

import importlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest

from mapreduce import Items, JobFailed, MapReduce, mapreduce
from mapreduce.planning import builder
from mapreduce.shipping.modules.package_data import MAX_BYTES
from tests.support.hosts import network
from tests.support.programs import ROOT, write

READING = """
    import importlib.resources, os, pkgutil
    from pathlib import Path
    HERE = Path(__file__).resolve().parent
    FOLDER = os.path.dirname(__file__) + "/"
    AT_IMPORT = (HERE / "words.txt").read_text()
    KEPT = {"words": HERE / "words.txt"}

    def every_way(*_):
        yield "import", AT_IMPORT
        yield "path", (HERE / "words.txt").read_text()
        yield "string", Path(FOLDER + "words.txt").read_text()
        yield "resources", (importlib.resources.files("shop") / "words.txt").read_text()
        yield "pkgutil", pkgutil.get_data("shop.reading", "words.txt").decode()
        yield "listing", sorted(path.name for path in HERE.glob("tables/*.csv"))

    def large(*_):
        try:
            (HERE / "tables/large.csv").read_text()
        except OSError:
            pass

    def kept(*_):
        KEPT["words"].read_text()

    def place(*_):
        return [(str(HERE), (HERE / ".env").exists())]
"""


@pytest.fixture
def job(work, shared_cluster, monkeypatch):
    """Runs a function of the package, on a worker that has the same, a copy, another version or nothing."""

    def run(name, worker_has):
        def pack_and_change(*args, **options):
            packed = pack(*args, **options)
            if worker_has != "the same":
                (work / "shop").rename(work / "elsewhere")
            if worker_has in ("a copy", "another version"):
                shutil.copytree(work / "elsewhere", work / "shop")
            if worker_has == "another version":
                write("shop/words.txt", "stale")
            return packed

        pack = builder.pack
        monkeypatch.setattr(builder, "pack", pack_and_change)
        mapper = getattr(importlib.import_module("shop.reading"), name)
        return dict(mapreduce(MapReduce(Items([0]), mapper), cluster=shared_cluster.token))

    write("shop/__init__.py", ""), write("shop/reading.py", READING), write("shop/.env", "secret")
    write("shop/words.txt", "fresh"), write("shop/tables/small.csv", "")
    with open("shop/tables/large.csv", "wb") as file:
        file.truncate(MAX_BYTES + 1)
    monkeypatch.syspath_prepend(work)
    yield run
    del sys.modules["shop"], sys.modules["shop.reading"]


@pytest.mark.parametrize("has_init", [True, False])
@pytest.mark.parametrize("worker_has", ["the same", "another version", "nothing"])
def test_a_task_finds_the_submitters_files_in_a_package(work, job, worker_has, has_init):
    if not has_init:
        (work / "shop/__init__.py").unlink()
    texts = dict.fromkeys(["import", "path", "string", "resources", "pkgutil"], "fresh")
    assert job("every_way", worker_has) == texts | {"listing": ["large.csv", "small.csv"]}


@pytest.mark.parametrize(("mapper", "file"), [("large", "shop/tables/large.csv"), ("kept", "shop/words.txt")])
def test_a_file_that_the_task_cannot_have_is_an_error_with_the_remedy(job, mapper, file):
    with pytest.raises(JobFailed, match=f"{file}.* give it in files="):
        job(mapper, "another version")


def test_a_worker_with_an_equal_folder_uses_it(work, job):
    assert job("place", "a copy") == {str(work / "shop"): True}


def test_hidden_files_are_not_sent(job):
    assert list(job("place", "nothing").values()) == [False]


def test_output_may_lie_in_a_package_that_the_worker_lacks(cluster, work):
    program = """if True:
        from mapreduce import Items, MapReduce, mapreduce
        from shop.reading import every_way
        for _ in range(2):
            mapreduce(MapReduce(Items([0]), every_way, output_folder="shop/out"))
    """
    with network(work / "hosts", "one", "status") as (one, status):
        shop = status.disk / "shop"
        write(shop / "__init__.py", ""), write(shop / "reading.py", READING)
        write(shop / "words.txt", "fresh")
        master = cluster.start("master", "--bind", one.address, prefix=one.prefix).until_logged("JOIN=")
        cluster.start("worker", "--slots", 1, prefix=one.prefix).until_logged("joined as a worker")
        token = re.search(r"JOIN=(\S+)", master.log())[1]
        env = os.environ | {"MAPREDUCE_TOKEN": token, "PYTHONPATH": str(ROOT)}
        subprocess.run([*status.prefix, sys.executable, "-c", program], env=env, check=True)
    assert (shop / "out/part-00000").read_text().count("\tfresh\n") == 5


def test_a_worker_may_import_from_a_virtual_environment_in_its_own_version_of_the_package(work):
    write("shop/__init__.py", "")
    venv.create("shop/.venv")
    write(f"{sysconfig.get_path('purelib', 'venv', {'base': 'shop/.venv'})}/installed.py", "")
    program = """if True:
        import dataclasses, pathlib
        from mapreduce.shipping.modules.package_data import gather
        (package,) = gather([str(pathlib.Path("shop").absolute())])
        pathlib.Path("shop/__init__.py").write_text("# another version")
        assert dataclasses.replace(package, identity=None).place(pathlib.Path.cwd()) != package.folder
        import installed
    """
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])}
    subprocess.run([work / "shop/.venv/bin/python", "-c", program], env=env, check=True)
