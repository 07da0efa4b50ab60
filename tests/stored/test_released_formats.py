"""Each archive is a home, a program and its output, as a release left them. Never make one again."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from mapreduce import get_job
from tests.support.programs import command, python, rows


@pytest.mark.parametrize(
    "archive", sorted(Path(__file__).parent.glob("*.tar.gz")), ids=lambda path: path.name
)
def test_what_a_release_stored_opens_whole(archive, work, home, cluster):
    subprocess.run(["tar", "xzf", archive], check=True)
    shutil.copytree(work / "home", home, dirs_exist_ok=True)
    for path in home.glob("nodes/*/node.json"):  # its old ports may be another test's by now
        path.write_text(json.dumps(json.loads(path.read_text()) | {"address": "", "addresses": []}))
    assert command("cat", "/kept").stdout == "a b\nb\n"

    cluster.up(workers=1)

    assert command("ls", "/").stdout.split() == ["/kept"]
    jobs = json.loads(command("jobs", "--json").stdout)
    assert [get_job(job["id"]).wait().stats["records_written"] for job in jobs] == [2, 2]
    assert json.loads((work / "out/_SUCCESS").read_text())["job"] == jobs[1]["id"]
    python("job.py", "out")  # which replaces only output that it knows for its own
    assert rows("out") == [("a", "1"), ("b", "2")]
