import io
import tarfile
import zipfile

import pytest

from mapreduce import JobFailed, Mapper, MapReduce, mapreduce
from mapreduce.formats import Csv, WholeFile
from tests.support.programs import write
from tests.support.reading import compressed

FILES = {"a.txt": b"one\ntwo", "d/b.txt": b"three\n"}


def tar_of(files):
    """A member that is (type, target) is a link."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                (entry.type, entry.linkname), content = content, b""
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def zip_of(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


class Placed(Mapper):
    def map(self, key, value):
        return [(self.context.path, (key, value))]


def run(name, content, mapper=None, cluster="inline", **options):
    write(name, content)
    return mapreduce(MapReduce(name, mapper, **options), cluster=cluster)


@pytest.mark.parametrize("name", ["x.tar", "x.tar.gz", "x.tgz", "x.tar.zst", "x.ZIP"])
def test_each_member_is_a_file_with_its_own_path(work, name):
    files = {**FILES, "./c.gz": compressed(b"four", "gzip"), "__MACOSX/._a": b"\0", "d/.DS_Store": b"\0"}
    content = zip_of(files) if name == "x.ZIP" else tar_of(files)
    if kind := {"gz": "gzip", "st": "zstd"}.get(name[-2:]):
        content = compressed(content, kind)
    result = run(name, content, Placed(), split_size=100)
    expected = [("a.txt", 1, "one"), ("a.txt", 2, "two"), ("d/b.txt", 1, "three"), ("c.gz", 1, "four")]
    assert list(result) == [(f"{name}/{member}", (number, line)) for member, number, line in expected]
    assert (result.stats["skipped_members"], result.stats["map_tasks"] > 1) == (2, name == "x.ZIP")


def test_members_have_their_own_headers_and_may_be_archives(work, engine):
    content = zip_of({"1.csv": b"a,b\n1,2\n", "in.tar": tar_of({"day=3/2.csv": b"b;a\n4;3\n"})})
    assert list(run("x.zip", content, reader=Csv(), cluster=engine)) == [
        ("x.zip/1.csv", {"a": "1", "b": "2"}),
        ("x.zip/in.tar/day=3/2.csv", {"a": "3", "b": "4", "day": "3"}),
    ]


def test_links_and_joined_tars_are_read_as_they_would_be_unpacked(work):
    links = {"hard": (tarfile.LNKTYPE, "a.txt"), "d/soft": (tarfile.SYMTYPE, "../a.txt")}
    content = compressed(tar_of(FILES | links) + tar_of({"more": b"4"}), "gzip")
    expected = FILES | {"hard": FILES["a.txt"], "more": b"4"}
    found = run("x.tgz", content, reader=WholeFile(binary=True))
    assert sorted(found) == [(f"x.tgz/{name}", content) for name, content in sorted(expected.items())]
    assert found.stats["skipped_links"] == 1


TAR, ZIP = tar_of(FILES), zip_of(FILES)
COMMENT_LENGTH = ZIP.index(b"PK\x01\x02") + 32
FAULTS = {
    "cut between members.tar": (TAR[:1024], "cut short"),
    "cut in a header.tar": (TAR[:1100], "cut short"),
    "cut in a member.tar": (TAR[:514], "cut short"),
    "bad header.tar": (TAR[:1030] + b"?" + TAR[1031:], "damaged"),
    "bad checksum.tgz": (compressed(TAR, "gzip")[:-8] + bytes(8), "damaged"),
    "updated.tar": (TAR + TAR, "two versions of a.txt"),
    "dangling.tar": (tar_of({"a": (tarfile.SYMTYPE, "../b")}), "link to ../b"),
    "cut.zip": (ZIP[:-30], "cut short"),
    "bad member.zip": (ZIP.replace(b"three", b"threw"), "CRC"),
    "joined.zip": (ZIP + ZIP, "does not list all"),
    "bad directory.zip": (ZIP[:COMMENT_LENGTH] + b"\x7f" + ZIP[COMMENT_LENGTH + 1 :], "damaged"),
    "tar.gz": (compressed(TAR, "gzip"), r"end its name in \.tar"),
    "book.xlsx": (ZIP, "workbook"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_an_archive_that_cannot_be_read_whole_is_an_error(work, name):
    content, cause = FAULTS[name]
    with pytest.raises(JobFailed, match=f"reading {name}: .*{cause}"):
        run(name, content, skip_bad_records=100)


def test_a_reader_can_have_files_as_they_are_stored(work):
    content = compressed(TAR, "gzip")
    assert list(run("x.tgz", content, reader=WholeFile(binary=True, unpack=False))) == [("x.tgz", content)]
