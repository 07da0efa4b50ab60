import gzip
import os
import random
from collections import defaultdict
from pathlib import Path

import pytest

from mapreduce.shell import partition
from tests.support.programs import command, write


@pytest.fixture
def divide(work, monkeypatch):
    """Small batches, so that every test crosses their edges."""
    monkeypatch.setattr(partition, "BATCH_BYTES", 16)
    monkeypatch.setattr(partition, "HELD_BYTES", 1000)

    def run(data, *arguments):
        write(work / "in", data)
        (work / "out").mkdir(exist_ok=True)
        os.chdir(work / "out")
        partition.main([*arguments, "../in"])
        return {name: Path(name).read_bytes() for name in os.listdir()}

    return run


def test_with_no_key_lines_are_dealt_in_turn(divide):
    lines = [b"line %d\n" % number for number in range(50)]
    files = divide(b"".join(lines)[:-1], "-Z", "-n", "3")
    assert files == {str(number + 1): b"".join(lines[number::3]) for number in range(3)}


def test_a_key_goes_to_one_file_whatever_is_around_it(divide):
    shapes = [b"k%d\n", b"  k%d\tx\n", b"k%d\r\n", b"k%d y \xff\n"]
    lines = [shape % key for shape in shapes for key in range(40)]
    files = divide(b"".join(lines), "-Z", "-f", "1", "-n", "5")
    keys = [{line.split()[0] for line in data.splitlines()} for data in files.values()]
    assert sorted(files) == list("12345") and all(keys) and sum(map(len, keys)) == 40
    assert sorted(b"".join(files.values()).splitlines(keepends=True)) == sorted(lines)


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        (["-f", "2"], {"b,1", "x", "%"}),
        (["-f", "2-3"], {"b,1 c", "x y", "%"}),
        (["-f", "2-"], {"b,1 c d", "x y", "%"}),
        (["-f", "2", "--separator", ","], {"1 c d", "%"}),
        (["-r", "[b-x],?"], {"b,", "x", "%"}),
        (["-r", r"(\w),"], {"b", "%"}),
    ],
)
def test_n_0_gives_a_file_for_each_key(divide, arguments, names):
    assert set(divide(b"a b,1 c d\na  x y\na\n", "-Z", "-n", "0", *arguments)) == names


@pytest.mark.parametrize("separator", [None, b",", b",,", b"a,"])
@pytest.mark.parametrize(("fields", "span"), [("1", slice(1)), ("2-3", slice(1, 3)), ("2-", slice(1, None))])
def test_fields_are_cut_as_python_splits_them(divide, separator, fields, span):
    rng = random.Random(0)
    lines = [bytes(rng.choices(b"aa,, \t\r\v", k=rng.randrange(9))) for _ in range(300)]
    expected = defaultdict(bytes)
    for line in lines:
        key = (separator or b" ").join(line.removesuffix(b"\r").split(separator)[span])
        expected[partition.file_name(key).decode()] += line + b"\n"
    options = ["--separator", separator.decode()] if separator else []
    assert divide(b"\n".join([*lines, b""]), "-Z", "-n", "0", "-f", fields, *options) == expected


def test_a_tab_may_be_written_as_for_br(divide):
    files = divide(b"a b\t1\na b\t2\n", "-Z", "-n", "0", "-f", "1", "--separator", r"\t")
    assert files == {"a b": b"a b\t1\na b\t2\n"}


def test_any_key_is_a_file_of_its_own_in_the_folder(divide, work):
    keys = [b"../x", b"/x", b"..", b".", b"-n", b"%2E", b"a\0b", b"x" * 300, b"x" * 301]
    files = divide(b"\n".join(keys), "-Z", "-n", "0", "-f", "1")
    assert sorted(files.values()) == sorted(key + b"\n" for key in keys)
    assert sorted(os.listdir(work)) == ["in", "out"] and not any(name[0] in ".-" for name in files)


def test_files_are_gzip_by_default_and_replace_earlier_ones(divide):
    divide(b"old\n" * 9, "-n", "2")
    files = divide(b"a\n" * 500, "-n", "2", "-f", "1")
    assert sorted(files) == ["1.gz", "2.gz"]
    assert sorted(map(gzip.decompress, files.values())) == [b"", b"a\n" * 500]


def test_an_input_is_never_overwritten(work):
    write("1", "a\nb\n")
    assert "both an input and an output" in command("partition", "-Z", "1", check=False).stderr
    assert Path("1").read_text() == "a\nb\n"


@pytest.mark.parametrize("arguments", [["-n", "0"], ["-n", "-1"], ["-f", "0"], ["-f", "3-2"], ["-r", "("]])
def test_bad_options_are_refused(divide, capsys, arguments):
    with pytest.raises(SystemExit):
        divide(b"a\n", *arguments)
    assert f"error: {arguments[0]}" in capsys.readouterr().err and not os.listdir()


@pytest.mark.parametrize("ways", ["0", "3"])
def test_any_order_changes_nothing_but_the_order(divide, ways):
    repeating, distinct = b"b\na 1\n\na 2\r\n" * 200, b"".join(b"%d\n" % (n % 500) for n in range(900))
    data, arguments = repeating + distinct + b"b", ["-Z", "-f", "1", "-n", ways]
    kept, changed = divide(data, *arguments), divide(data, *arguments, "--any-order")
    assert changed != kept
    assert {n: sorted(d.split(b"\n")) for n, d in changed.items()} == {
        n: sorted(d.split(b"\n")) for n, d in kept.items()
    }


def test_a_gzip_file_is_divided_by_its_lines(work):
    write("in.gz", whole := gzip.compress(b"a\nb\nc"))
    partition.main(["-Z", "-n", "2", "in.gz"])
    assert (Path("1").read_bytes(), Path("2").read_bytes()) == (b"a\nc\n", b"b\n")
    write("in.gz", whole[:-9])
    with pytest.raises(SystemExit, match=r"in\.gz is cut short"):
        partition.main(["in.gz"])
