"""A folder or a pattern gives the same files, in the same order and with the same words, in every place."""

import os
import random
import re
from collections import Counter
from contextlib import closing
from fnmatch import fnmatchcase
from pathlib import Path

import fsspec
import pytest

from framework.protocol.store_messages import Find
from framework.store.bundles import publish
from framework.store.client import Store
from framework.store.connect import open_store
from mapreduce import JobFailed
from mapreduce.errors import NoMatch
from mapreduce.storage import list_all
from mapreduce.storage.client import StorageClient
from tests.support.programs import write
from tests.support.store import fm, put

pytestmark = pytest.mark.usefixtures("work")

HIDDEN = [".h", ".git", "_SUCCESS", "_temporary", "a_$folder$"]
PLAIN = ["a", "a1", "a[1]", "a.txt", "a-b", "b.txt", "_own", "é", "*", "part-00000", "day=1", "day=2"]
WILDCARDS = ["*", "*", "*", "**", "**", "a*", "*.txt", "?", "[ab]*", "[!a]*", ".*", "_*", "part-*", "day=*"]


def random_tree(rng, *, troubled, depth=3):
    """Return the paths of some files. A `troubled` tree may have unfinished outputs and tables with a log."""
    names = rng.sample(PLAIN, rng.randint(1, 4)) + rng.sample(HIDDEN, rng.randint(0, 2))
    if "_temporary" in names and "_SUCCESS" not in names and not troubled:
        names.append("_SUCCESS")
    paths = ["_delta_log/0.json"] if troubled and rng.random() < 0.1 else []
    for name in names:
        if depth and name != "_SUCCESS" and rng.random() < 0.5:
            paths += [f"{name}/{path}" for path in random_tree(rng, troubled=troubled, depth=depth - 1)]
        else:
            paths.append(name)
    return paths


def random_pattern(rng, paths):
    """Return the start of one of the paths, with some of its parts changed."""
    parts = rng.choice(paths).split("/")[: rng.randint(1, 4)]
    parts = [rng.choice([part, part, *rng.sample(WILDCARDS, 3), rng.choice(PLAIN)]) for part in parts]
    if rng.random() < 0.2:
        parts.insert(rng.randint(0, len(parts)), "**")
    return "/".join(parts) + rng.choice(["", "", "", "/"])


def listing(pattern):
    with StorageClient("job", Path, None) as client:
        return list_all([pattern], client)


def outcome(top, pattern):
    """Return what a pattern below `top` gives, with all that tells the place taken out."""
    try:
        found = listing(f"{top}/{pattern}")
    except JobFailed as error:
        words = re.sub(r"( in the store| \(from .*\))\.$", ".", str(error))
        return type(error), words.replace(top, "")
    roots = sorted({root.partition("trees/")[2] for root in found.roots})
    return [file.name.removeprefix(f"{top}/") for file in found.files], found.skipped, roots


def promised(paths, pattern):
    """Return the files that the manual promises for a pattern, judging each path by itself."""

    def is_read(names, parts):
        if not parts:
            return not set(names) & set(HIDDEN)
        if not names:
            return False
        if parts[0] == "":  # The pattern ends in a slash, and this is a folder, since names are left.
            return is_read(names, [])
        if parts[0] == "**":
            return is_read(names, parts[1:]) or (names[0] not in HIDDEN and is_read(names[1:], parts))
        is_asked_for = names[0] not in HIDDEN or parts[0] in HIDDEN or parts[0].startswith(".")
        return is_asked_for and fnmatchcase(names[0], parts[0]) and is_read(names[1:], parts[1:])

    folder = pattern.removesuffix("/") + "/"
    if pattern in paths:
        return [pattern]
    if below := [path for path in paths if path.startswith(folder)]:
        return sorted(path for path in below if is_read(path.removeprefix(folder).split("/"), []))
    return sorted(path for path in paths if is_read(path.split("/"), pattern.split("/")))


def compare_with_the_disk(seed, copy_to_places, patterns):
    """Build a random tree, have it copied, and compare many listings. Returns how often each end was met."""
    rng = random.Random(seed)
    troubled = seed % 3 == 0
    paths, folder = random_tree(rng, troubled=troubled), f"trees/{seed}"
    for path in paths:
        write(f"{folder}/{path}", "")
    tops, ends = copy_to_places(folder, paths), Counter()
    for pattern in ["", *(random_pattern(rng, paths) for _ in range(patterns))]:
        on_disk = outcome(os.path.abspath(folder), pattern)
        for top in tops:
            assert outcome(top, pattern) == on_disk, (seed, top, pattern)
        end = on_disk[0]
        if end is not JobFailed:
            expected = promised(paths, pattern or "**")
            assert ([] if end is NoMatch else end) == expected, (seed, pattern)
        ends[end if end in (JobFailed, NoMatch) else "files"] += 1
    return ends


def test_random_patterns_give_the_same_on_a_disk_behind_a_url_and_in_the_store():
    def copy_to_places(folder, paths):
        fm("store", folder, "/trees/")
        for path in paths:
            memory.pipe_file(f"/{folder}/{path}", b"")
        return [f"local://{os.path.abspath(folder)}", f"memory:///{folder}", f"store://{folder}"]

    memory, ends = fsspec.filesystem("memory"), Counter()
    fm("mkdir", "/trees")
    for seed in range(7):
        try:
            ends += compare_with_the_disk(seed, copy_to_places, patterns=30)
        finally:
            memory.rm("/trees", recursive=True)
    assert min(ends["files"], ends[NoMatch], ends[JobFailed]) > 10, ends


def test_random_patterns_give_the_same_on_a_disk_and_in_a_bucket(s3):
    def copy_to_places(folder, paths):
        for path in paths:
            s3.put(f"{folder}/{path}", "")
        return [f"s3://bucket/{folder}"]

    ends = sum((compare_with_the_disk(seed, copy_to_places, patterns=15) for seed in range(6)), Counter())
    assert min(ends["files"], ends[NoMatch], ends[JobFailed]) > 3, ends


@pytest.fixture(params=["disk", "url", "store"])
def top(request, work):
    """Give a function that returns the folder `in` as one kind of place has it, once it is written."""

    def copied():
        if request.param == "store":
            fm("store", "in", "/")
        return {"disk": f"{work}/in", "url": f"local://{work}/in", "store": "store://in"}[request.param]

    return copied


def test_an_empty_folder_is_a_match_with_no_files(top):
    os.makedirs("in/empty")
    folder = top()
    for pattern in ("empty", "empty/", "empty/**", "*", "*/", "*/**", "**/e*"):
        assert outcome(folder, pattern)[:2] == ([], 0), pattern
    for pattern in ("empty/*", "missing/**"):
        assert outcome(folder, pattern) == (NoMatch, f"Cannot read the input /{pattern}: nothing matches it.")


def test_only_a_whole_path_is_a_name_before_it_is_a_pattern(top):
    write("in/d[1]/a", ""), write("in/d1/a", "")
    folder = top()
    found = [outcome(folder, pattern)[0] for pattern in ("d[1]", "d[1]/a", "d[1]/*", "d[[]1]/*")]
    assert found == [["d[1]/a"], ["d[1]/a"], ["d1/a"], ["d[1]/a"]]


def test_a_partition_with_no_marker_is_refused_while_a_job_commits_to_its_table(top):
    write("in/day=1/part-00000", ""), write("in/_temporary/job/claim", "")
    folder = top()
    for pattern in ("day=1", "day=*/part-*", "*/part-00000"):
        assert "a job is writing" in outcome(folder, pattern)[1], pattern


def test_a_file_with_the_name_of_a_log_makes_no_table(top):
    write("in/a", ""), write("in/.hoodie", "")
    assert outcome(top(), "")[:2] == (["a"], 1)


def test_a_pattern_with_many_double_stars_is_quick(top):
    write("in/" + "a/" * 30 + "b", "")
    assert outcome(top(), "**/a/" * 12 + "b")[0] == ["a/" * 30 + "b"]


def test_only_a_part_that_ends_in_d_leads_to_derived_files():
    put("/in/own.d/x/y/f", "stored")
    with closing(open_store()) as store:
        publish(store, store.entry("/in/own.d/x/y/f").blob, "wc", {"_log": b"derived"})
    assert outcome("store://in", "**/*.d/wc")[0] == ["own.d/x/y/f.d/wc/_log"]
    for pattern in ("", "**/*", "*/*/*/f*", "**/*.d/*/y"):
        assert outcome("store://in", pattern)[0] == ["own.d/x/y/f"], pattern


@pytest.mark.parametrize("pattern", ["", "*", "*/part-*", "**/*.txt", "d*/a.txt"])
def test_the_requests_to_the_store_do_not_grow_with_the_folders(monkeypatch, pattern):
    def ask_master(store, request, expected, ask=Store.ask_master):
        finds.append(isinstance(request, Find))
        return ask(store, request, expected)

    for day in range(30):
        write(f"in/d{day}/part-00000", ""), write(f"in/d{day}/a.txt", "")
    fm("store", "in", "/")
    finds = []
    monkeypatch.setattr(Store, "ask_master", ask_master)
    assert len(outcome("store://in", pattern)[0]) in (30, 60)
    assert finds == [True] * 4  # One is for the outline, and three look for a table's log above it.


@pytest.mark.parametrize("pattern", ["", "**", "**/*.txt"])
def test_the_requests_to_a_bucket_do_not_grow_with_the_folders(s3, pattern):
    for day in range(30):
        s3.put(f"in/d{day}/a.txt", "")
    assert len(outcome("s3://bucket/in", pattern)[0]) == 30
    assert len(s3.requests) <= 6
