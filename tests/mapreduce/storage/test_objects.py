"""Stand-ins for file systems that behave as gcsfs, adlfs and FTP's do."""

import contextlib
import gzip
import os
from types import SimpleNamespace

import fsspec
import pytest
from fsspec.asyn import get_loop
from fsspec.implementations.local import LocalFileSystem

from mapreduce import Items
from mapreduce.formats import JsonLines
from mapreduce.storage import objects
from tests.support.jobs import failure, run
from tests.support.programs import rows, write


@pytest.fixture
def standing_in(work):
    def register(**members):
        kind = type(
            "StandIn", (LocalFileSystem,), {"protocol": "standin", "_strip_protocol": strip, **members}
        )
        fsspec.register_implementation("standin", kind, clobber=True)
        return f"standin://{work}"

    strip = staticmethod(
        lambda path: LocalFileSystem._strip_protocol(os.fspath(path).removeprefix("standin://"))
    )
    return register


def decoding(self, path, *_, **__):
    return gzip.open(path)


@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz"])
@pytest.mark.parametrize(
    "told", [{"contentEncoding": "gzip"}, {"content_settings": {"content_encoding": "gzip"}}]
)
def test_an_object_that_its_client_decodes_is_read_whole(standing_in, name, told):
    write(f"in/{name}", gzip.compress(b"line\n" * 5000))
    root = standing_in(
        _open=decoding,
        cat_file=lambda self, path: decoding(self, path).read(),
        info=lambda self, path, **_: LocalFileSystem().info(path) | told,
    )
    assert len(list(run(f"{root}/in"))) == 5000


@pytest.mark.parametrize("listed", [0, 10, 300_000, 500_000])
def test_a_length_that_differs_from_the_listing_is_an_error(standing_in, listed):
    write("in", b"line\n" * 80_000)
    root = standing_in(info=lambda self, path, **_: LocalFileSystem().info(path) | {"size": listed})
    assert "where its listing promised" in failure(f"{root}/in")


@pytest.mark.parametrize("error", [PermissionError, FileNotFoundError])
def test_a_subfolder_that_cannot_be_listed_is_an_error(standing_in, error):
    def ls(self, path, **options):
        if path.endswith("shut"):
            raise error
        return LocalFileSystem().ls(path, **options)

    write("in/a", "a"), write("in/sub/shut/b", "b")
    for pattern in ("in", "in/**/?"):
        assert "Cannot read the input" in failure(f"{standing_in(ls=ls)}/{pattern}")


@pytest.mark.parametrize("end", ["success", "failed"])
def test_a_copy_that_is_pending_on_azure_is_waited_for(standing_in, work, monkeypatch, end):
    async def properties():
        assert not (work / "out/_SUCCESS").exists()
        status = statuses.pop(0) if len(statuses) > 1 else statuses[0]
        return SimpleNamespace(copy=SimpleNamespace(status=status, status_description="why"))

    statuses = ["pending", "pending", end]
    blob = contextlib.nullcontext(SimpleNamespace(get_blob_properties=properties))
    monkeypatch.setitem(objects._KINDS, "standin", objects.AzureObjects)
    monkeypatch.setattr("mapreduce.storage.objects.azure.POLL_S", 0)
    root = standing_in(
        loop=get_loop(),
        mv=lambda self, source, target: LocalFileSystem().cp_file(source, target),
        split_path=lambda self, path: ("", path, None),
        service_client=SimpleNamespace(get_blob_client=lambda *_: blob),
    )
    if end == "success":
        run(Items("a"), output_folder=f"{root}/out")
        assert (statuses, rows("out")) == ([end], [("1", "a")])
    else:
        assert "ended as failed: why" in failure(Items("a"), output_folder=f"{root}/out")
        assert not (work / "out/_SUCCESS").exists()


def by_day(day, out, overwrite=True):
    writer = JsonLines(key=None, partition_by="day")
    return run(Items([{"day": day, "n": 1}]), None, None, out, writer=writer, overwrite=overwrite)


@pytest.mark.parametrize("deletes_folders", [True, False])
def test_azures_real_folders_are_no_strangers_once_they_are_empty(
    standing_in, work, monkeypatch, deletes_folders
):
    class Hierarchical(objects.AzureObjects):
        def __init__(self, system):
            self.system, self.flat = system, True

        def _transfer(self, source, target):
            self.system.cp_file(source, target)

    def rm_file(self, path):
        (os.rmdir if deletes_folders and os.path.isdir(path) else os.remove)(path)

    def making_folders(self, *_, **__):
        LocalFileSystem.__init__(self, auto_mkdir=True)

    monkeypatch.setitem(objects._KINDS, "standin", Hierarchical)
    out = f"{standing_in(__init__=making_folders, rm_file=rm_file)}/out"
    for day in ("mon", "tue", "wed"):
        assert by_day(day, out).notes == ()
    assert [row["day"] for _, row in run(out, reader=JsonLines())] == ["wed"]
    assert os.path.exists("out/day=mon") == os.path.exists("out/_temporary") == (not deletes_folders)


def test_google_gives_an_encoded_object_in_one_request_and_its_denial_is_known_for_one(
    standing_in, work, monkeypatch
):
    def cat_file(self, path, concurrency=4):
        return decoding(self, path).read() if concurrency == 1 else b"ranges of what was stored"

    def ls(self, path, **options):
        if "day=1" not in path:
            raise OSError(f"Forbidden: {path}")
        return LocalFileSystem().ls(path, **options)

    write("t/day=1/part-0", gzip.compress(b"line\n" * 3))
    monkeypatch.setitem(objects._KINDS, "standin", objects.GoogleObjects)
    encoded = {"contentEncoding": "gzip"}
    root = standing_in(
        cat_file=cat_file,
        ls=ls,
        find=lambda self, path, **_: {each["name"]: each | encoded for each in self.ls(path, detail=True)},
    )
    assert [line for _, line in run(f"{root}/t/day=1")] == ["line"] * 3
