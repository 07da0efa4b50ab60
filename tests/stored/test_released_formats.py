"""Each archive holds a home, as a release left it. Never make one again."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from framework.errors import ClusterError
from mapreduce import JobFailed, get_job
from mapreduce.formats import Pairs
from tests.support.jobs import run
from tests.support.programs import command, python, rows, until
from tests.support.store import flip_a_byte, fm, ls, stderr_of


def unpack(name, work, home):
    subprocess.run(["tar", "xzf", Path(__file__).with_name(name)], check=True)
    shutil.copytree(work / "home", home, dirs_exist_ok=True)
    for path in home.glob("nodes/*/node.json"):  # Its old ports may be another test's by now.
        path.write_text(json.dumps(json.loads(path.read_text()) | {"address": "", "addresses": []}))


def assert_results(jobs, suffix):
    for output in ("out", "s3://bucket/out", "store://out"):
        result = get_job(jobs[f"{output}-{suffix}"]).wait()
        (part,) = result.files
        assert part.removeprefix("/tmp/mapreduce-outputs/") == f"{output}-{suffix}/part-00000"
        assert (result.stats["records_written"], result.stats["input_files"]) == (2, 1)


def test_what_a_release_stored_opens_whole(work, home, cluster):
    unpack("version-1.tar.gz", work, home)
    assert command("cat", "/kept").stdout == "a b\nb\n"

    cluster.up(workers=1)

    assert command("ls", "/").stdout.split() == ["/kept"]
    jobs = json.loads(command("jobs", "--json").stdout)
    assert [get_job(job["id"]).wait().stats["records_written"] for job in jobs] == [2, 2]
    assert json.loads((work / "out/_SUCCESS").read_text())["job"] == jobs[1]["id"]
    assert json.loads((work / "out/_SUCCESS").read_text())["format"] == 1
    assert list(run("out", reader=Pairs())) == [("a", 1), ("b", 2)]
    python("job.py", "out")  # which replaces only output that it knows for its own
    assert rows("out") == [("a", "1"), ("b", "2")]


def test_a_store_of_release_0_2_0_opens_whole_and_its_journal_gets_checksums(work, home, cluster):
    def assert_whole():
        assert ls("-R") == ["/folder/", "/folder/b", "/kept"]
        assert fm("cat", "/kept", "/folder/b", "/kept.d/*/stdout") == b"a b\nb\nmoved\n2 ../input/kept\n"
        assert "Copies of each file: 3" in stderr_of("init")

    unpack("store-2.tar.gz", work, home)
    assert_whole()
    cluster.up(workers=1)
    assert_whole()
    assert [job.state for job in cluster.status().jobs] == ["succeeded"]

    command("stop")
    journal = home / "nodes/keeper-0/journal.sqlite"
    flip_a_byte(journal, journal.read_bytes().index(b"/folder/b"))
    with pytest.raises(ClusterError, match=r"Cannot read the journal .* is damaged"):
        ls()


def test_a_history_of_format_1_is_rewritten_with_its_folder_bucket_and_store_outputs(work, home):
    unpack("outputs-1.tar.gz", work, home)
    times = {path.stem: path.stat().st_mtime for path in home.glob("history/*.v1")}
    assert_results(json.loads((work / "jobs.json").read_text()), "history")
    assert {path.name: path.stat().st_mtime for path in home.glob("history/*")} == {
        f"{job}.v3": time for job, time in times.items()
    }
    assert not any(b"mapreduce.files" in path.read_bytes() for path in home.glob("history/*"))


def test_a_journal_of_format_1_that_a_backup_brings_gives_its_results_and_fails_its_running_job(
    work, home, cluster
):
    cluster.up(workers=1)
    unpack("outputs-1.tar.gz", work, other := work / "other")
    cluster.start("backup", "--join", cluster.token, env={"MAPREDUCE_HOME": str(other)})
    cluster.until_status(lambda status: status.backups)
    jobs = json.loads((work / "jobs.json").read_text())
    until(lambda: jobs["unfinished"] in command("jobs").stdout)
    assert_results(jobs, "journal")
    with pytest.raises(JobFailed, match=r"release 0\.1\.0 made it\. Submit the job again"):
        get_job(jobs["unfinished"]).wait()
