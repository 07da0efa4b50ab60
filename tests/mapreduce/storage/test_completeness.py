"""Readers judge a folder alike on a disk, behind a URL and in the store."""

import os
import shutil
from pathlib import Path

import pytest

from mapreduce import Items, JobFailed
from mapreduce.engines.local import LocalEngine
from mapreduce.options import RunOptions
from mapreduce.planning.builder import PlanBuilder
from tests.support.jobs import run
from tests.support.programs import write
from tests.support.store import fm

DAMAGE = {
    "whole": (lambda: None, None),
    "plain": (lambda: os.remove("_SUCCESS"), None),
    "hadoop": (lambda: write("_SUCCESS", ""), None),
    "spark": (lambda: write("_SUCCESS", '{"name": "committer", "filenames": []}'), None),
    "rerun": (lambda: write("_temporary/job/staged", "x"), None),
    "missing": (lambda: os.remove("part-00001"), "lacks 1 of the parts .* part-00001"),
    "emptied": (lambda: [path.unlink() for path in Path().glob("part-*")], "lacks 2 of the parts"),
    "stray": (lambda: write("part-00002", "x"), "part-00002 is not part"),
    "conflict": (lambda: write("part-00000.conflict-0a1b2c3d", "x"), "0a1b2c3d is not part"),
    "rival": (lambda: write("_SUCCESS.conflict-0a1b2c3d", "x"), "0a1b2c3d is not part"),
    "resized": (lambda: write("part-00000", "x"), "part-00000 has been changed"),
    "cut": (lambda: os.truncate("_SUCCESS", 60), "_SUCCESS is damaged"),
    "writing": (lambda: (os.remove("_SUCCESS"), write("_temporary/job/x", "x")), "a job is writing"),
}


@pytest.mark.parametrize("place", ["disk", "url", "store"])
def test_one_rule_says_whether_a_folder_is_complete(work, monkeypatch, place):
    run(Items("abcd"), output_folder="out", partitions=2)
    for name, (damage, _) in DAMAGE.items():
        monkeypatch.chdir(shutil.copytree(work / "out", work / "in" / name / "day"))
        damage()
        write("notes.txt", "mine")
    monkeypatch.chdir(work)
    if place == "store":
        fm("store", "in", "/")
    root = {"disk": "in", "url": f"local://{work}/in", "store": "store://in"}[place]
    builder = PlanBuilder("job", LocalEngine(inline=True), RunOptions())
    for name, (_, problem) in DAMAGE.items():
        for pattern in ("", "/day", "/*", "/day/part-*", "/*/part-00000", "/**/*0"):
            source = f"{root}/{name}{pattern}"
            if problem:
                with pytest.raises(JobFailed, match=f"{name}/day: .*{problem}.* to read what is there"):
                    builder.list_files([source])
            else:
                assert any(file.name.endswith("part-00000") for file in builder.list_files([source])), source
        for no_part in ("/day/notes.txt", "/**/*.txt"):
            assert len(builder.list_files([f"{root}/{name}{no_part}"])) == 1
    builder.discard()


def test_a_commit_between_listing_a_folder_and_its_files_is_noticed(work, monkeypatch):
    from mapreduce.storage import local

    def commit_first(path):
        monkeypatch.setattr(local, "describe", describe)
        run(Items("abcd"), output_folder="out", partitions=4, overwrite=True)
        return describe(path)

    run(Items("abcd"), output_folder="out", partitions=2)
    describe = local.describe
    monkeypatch.setattr(local, "describe", commit_first)
    with pytest.raises(JobFailed, match="lacks 2 of the parts"):
        run("out")
