"""The store's commands, with no cluster."""

import os
import select
import shutil
import subprocess
import sys
from contextlib import closing

import pytest

from framework.errors import ClusterError
from framework.protocol.store_messages import Find
from framework.store.connect import open_store
from framework.store.health import check
from framework.store.transfer import store_files
from tests.support.programs import command, until, write
from tests.support.store import copies, flip_a_byte, fm, ls, noise, on_disk, put, stderr_of

pytestmark = pytest.mark.usefixtures("work")


def tree(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_the_manuals_example():
    write("books/a.txt", "one\n"), write("books/b.txt", "three\n")
    fm("init"), fm("mkdir", "/etext")
    fm("store", "books/a.txt", "books/b.txt", "/etext/")
    listed = [line.split() for line in ls("-l", "/etext/*")]
    assert [(size, path) for size, _, _, path in listed] == [("4", "/etext/a.txt"), ("6", "/etext/b.txt")]
    assert fm("cat", "store://etext/*") == b"one\nthree\n"
    assert ls() == ["/etext/"]
    assert fm("df").split()[9:11] == [b"2", b"10B"]


def test_a_folder_comes_back_as_it_was_whatever_its_names(work):
    for name in ("a b'c.txt", "-n", "$(x)", "a[1].txt", "a1.txt", "é\n", ".hidden", "sub/deep/_SUCCESS", "*"):
        write(work / "in" / name, name.encode() + b"\xff")
    write("in/empty", b""), write("in/large", noise(9 << 20)), (work / "in/nothing").mkdir()
    fm("store", "in", "/copy")
    fm("get", "/copy", "out")
    assert tree(work / "out") == tree(work / "in")
    assert fm("cat", "/copy/a[1].txt") == b"a[1].txt\xff"
    assert "/copy/é\\n" in ls("/copy")


def test_stdin_is_stored_under_a_name():
    command("store", "-", "/a/b", input="piped")
    assert command("cat", "/a/b").stdout == "piped"


def test_a_pause_in_a_stdin_that_does_not_block_is_not_its_end():
    source, sink = os.pipe()
    os.set_blocking(source, False)
    with subprocess.Popen([sys.executable, "-m", "mapreduce", "store", "-", "/f"], stdin=source) as storing:
        with open(sink, "wb", buffering=0) as pipe:
            pipe.write(b"first")
            until(lambda: not select.select([source], [], [], 0)[0])
            until(lambda: storing.poll() is not None or os.get_blocking(source))
            pipe.write(b" second")
        os.close(source)
    assert fm("cat", "/f") == b"first second"


def test_storing_again_replaces_the_file_and_frees_its_space(home):
    put("/f", "old"), put("/f", "new")
    assert fm("cat", "/f") == b"new"
    assert len(on_disk(home)) == 1


def test_mv_renames_and_moves_into_folders():
    put("/a/x", "x"), put("/a/sub/y", "y"), put("/z", "z")
    fm("mv", "/a", "/b/"), fm("mv", "/z", "/b/sub"), fm("mv", "/b/x", "/b/w"), fm("mv", "/b/sub/*", "/c")
    assert ls("-R") == ["/b/", "/b/sub/", "/b/w", "/c/", "/c/y", "/c/z"]
    assert fm("cat", "/b/w", "/c/*") == b"xyz"


def test_rm_frees_the_space(home):
    put("/a/x", "x"), put("/a/sub/y", "y")
    fm("rm", "/a/x")
    assert ls("/a") == ["/a/sub/"]
    fm("rm", "-Rf", "/a", "/nothing")
    assert ls() == on_disk(home) == []


@pytest.mark.parametrize("pattern", ["/a/*/", "/a/*/**"])
def test_a_pattern_for_folders_removes_no_file_beside_them(pattern):
    put("/a/x", "x"), put("/a/sub/y", "y")
    fm("rm", "-R", pattern)
    assert fm("cat", "/a/x") == b"x"
    assert "/a/sub/y" not in ls("-R")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("store one/x two/x /new/", "one/x and two/x would both become /new/x"),
        ("store one/x missing /new/", "Cannot read missing"),
        ("store one/x two/x", "a path in the store"),
        ("store one/x /a/x/y", "/a/x is a file"),
        ("store one/x /a/x/", "/a/x is a file"),
        ("store one/x /a/../y", r"has `\.\.`"),
        ("store one/x /\udcff", "not UTF-8"),
        ("store odd /new", "odd/pipe: it is not a regular file"),
        ("mkdir /a/x", "/a/x is a file"),
        ("mv /a /a/b", "into itself"),
        ("mv /a/x /a", "onto or into itself"),
        ("mv /a/x /b/x /c", "would both become /c/x"),
        ("mv /a /b/x", "/b/x is a file"),
        ("rm /a/x /b", "-R"),
        ("rm /a/x /missing", "no /missing"),
        ("rm -R /a/x/", "no /a/x/"),
        ("rm -R ", "empty path"),
        ("cat /a", "is a folder"),
        ("ls /a/*.txt", "Nothing in the store matches"),
        ("get /a/x /b/x out", "would both become out/x"),
        ("get /a/x store:///b/x", "on the local disk"),
        ("init --derived much", "--derived must be"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(arguments, cause, home):
    put("/a/x", "1"), put("/b/x", "2"), write("one/x", "3"), write("two/x", "4"), os.mkdir("odd")
    os.mkfifo("odd/pipe")
    before = ls("-lR"), on_disk(home)
    with pytest.raises(ClusterError, match=cause):
        fm(*arguments.split(" "))
    assert (ls("-lR"), on_disk(home)) == before


def test_a_damaged_file_is_never_given_out(monkeypatch, work):
    monkeypatch.setattr("framework.store.client.PATIENCE_S", 0)
    put("/f", noise(1 << 20)), write("f", "mine")
    flip_a_byte(copies("/f")["worker-0"], 900_000)
    with pytest.raises(ClusterError, match="Cannot read /f: the copy on worker-0 is damaged"):
        fm("get", "/f")
    assert (sorted(os.listdir()), (work / "f").read_text()) == (["f", "to-store"], "mine")
    with pytest.raises(ClusterError, match="lost: /f"):
        fm("fsck")


def test_a_file_can_be_saved_from_copies_that_are_damaged_in_different_places(home):
    content = noise(6 << 20)
    put("/f", content)
    shutil.copytree(home / "nodes/worker-0", home / "nodes/worker-1")
    for copy, offset in zip(copies("/f").values(), (100, 6 << 20), strict=True):
        flip_a_byte(copy, offset)
    with pytest.raises(ClusterError, match="lost: /f"):
        fm("fsck")
    assert fm("cat", "/f") == content


def test_commands_may_run_at_once(home):
    program = """if True:
        import sys
        from mapreduce.cli.commands.store import store_command
        for number in range(15):
            for path in (f"/own/{sys.argv[1]}{number}", "/shared"):
                store_command.main([sys.argv[1], path], standalone_mode=False)"""
    writers = [subprocess.Popen([sys.executable, "-c", program, write(name, name)]) for name in "abc"]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert fm("cat", "/own/*") == b"a" * 15 + b"b" * 15 + b"c" * 15
    assert fm("cat", "/shared") in (b"a", b"b", b"c")
    assert len(on_disk(home)) == 46


def test_more_files_than_one_batch(monkeypatch, home):
    monkeypatch.setattr("framework.store.transfer.FILES_AT_ONCE", 7)
    monkeypatch.setattr("framework.store.editing.EDITS_AT_ONCE", 6)
    monkeypatch.setattr("framework.store.inventory.NAMES_AT_ONCE", 5)
    for number in range(30):
        write(f"in/{number:02}", f"{number} ")
    fm("store", "in", "/a"), fm("mv", "/a", "/b")
    assert fm("cat", "/b/*").split() == [b"%d" % number for number in range(30)]
    fm("rm", "-R", "/b")
    assert ls() == on_disk(home) == []


def test_more_names_than_the_master_lists_at_once(monkeypatch, home):
    monkeypatch.setattr("framework.roles.metadata.catalogue.FOUND_AT_ONCE", 4)
    for number in range(10):
        write(f"in/{number}", str(number))
    fm("store", "in", "/a")
    assert "10 files checked" in stderr_of("fsck")
    assert ls("/a") == [f"/a/{number}" for number in range(10)]
    assert fm("cat", "/a/*") == b"0123456789"

    (last_copy,) = copies("/a/9").values()
    flip_a_byte(last_copy, 0)
    with pytest.raises(ClusterError, match="lost: /a/9"):
        fm("fsck")
    fm("mv", "/a", "/b")
    fm("rm", "-R", "/b")
    assert ls() == on_disk(home) == []


@pytest.mark.parametrize("moves", [1, 100])
def test_a_listing_of_several_pages_never_shows_half_a_change(monkeypatch, moves):
    monkeypatch.setattr("framework.roles.metadata.catalogue.FOUND_AT_ONCE", 2)
    for path in "/m", "/n", "/z":
        put(path, path)
    names = ["/z", *(f"/a{number}" for number in range(moves))]
    with closing(open_store()) as store:
        ask = store.link.ask

        def move_before_a_later_page(address, request):
            if isinstance(request, Find) and request.start != "/" and len(names) > 1:
                fm("mv", names.pop(0), names[0])
            return ask(address, request)

        monkeypatch.setattr(store.link, "ask", move_before_a_later_page)
        if moves == 1:
            assert [file.path for file in store.find("/*")] == ["/a0", "/m", "/n"]
        else:
            with pytest.raises(ClusterError, match="changed each time"):
                store.find("/*")
            assert not check(store, ["/"]).lost


def test_the_root_is_not_removed():
    put("/a", "1")
    for root in ("/", "//", "store://"):
        with pytest.raises(ClusterError, match="whole store"):
            fm("rm", "-Rf", root)
    assert ls() == ["/a"]


def test_a_copy_of_an_output_that_is_cut_short_has_no_marker(work, monkeypatch):
    write("out/_SUCCESS", "{}"), write("out/part-00000", "a")
    fm("store", "out", "/whole")
    flip_a_byte(*copies("/whole/part-00000").values(), 0)
    with pytest.raises(ClusterError):
        fm("get", "/whole", "fetched")
    assert not (work / "fetched/_SUCCESS").exists()

    monkeypatch.setattr("framework.store.transfer.FILES_AT_ONCE", 2)  # the folder, and one file
    with closing(open_store()) as store:
        next(store_files(store, ["out"], "/cut", "_SUCCESS"))
    assert ls("/cut") == ["/cut/part-00000"]
