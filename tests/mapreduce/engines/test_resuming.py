"""The engines whose workers end with the job, or know nothing of it. tasks/test_resume.py has the others."""

import pytest

from mapreduce import JobFailed, MapReduce, mapreduce
from tests.support.programs import rows, until, write


@pytest.fixture(params=["ssh", pytest.param("dask", marks=pytest.mark.peers)])
def remote(request):
    """A value for `cluster=`, and the folder that holds its workers' home."""
    if request.param == "ssh":
        return "ssh://one", request.getfixturevalue("sshd").folder
    dask = request.getfixturevalue("shared_dask")
    return dask.url, dask.folder


def test_workers_keep_the_maps_of_a_failed_job_until_it_has_succeeded(remote, work):
    def run(divisor):
        def total(_, ones):
            return sum(ones) // divisor

        job = MapReduce("in", lambda _, line: [(line, 1)], total, "out", split_size=4)
        return mapreduce(job, cluster, resume=bool(divisor))

    cluster, folder = remote
    write("in", "a\nb\na\nb\n")
    others = set(folder.glob("home/cache-*/*"))
    with pytest.raises(JobFailed, match="resume=True"):
        run(0)
    assert set(folder.glob("home/cache-*/*")) - others

    assert run(1).stats["map_tasks_reused"] == 2
    assert rows("out") == [("a", "2"), ("b", "2")]
    until(lambda: set(folder.glob("home/cache-*/*")) == others)
