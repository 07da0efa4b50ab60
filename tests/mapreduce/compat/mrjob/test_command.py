"""`mapreduce mrjob`, as a user runs it."""

import pytest

from tests.support.dask import DaskCluster
from tests.support.programs import command, write

SCRIPT = """
    from mrjob.job import MRJob
    from mrjob.step import MRStep
    import mrjob.util

    import words

    class Count(MRJob):
        FILES = ["stop.txt"]

        def configure_args(self):
            super().configure_args()
            self.add_file_arg("--weight")

        def mapper_init(self):
            self.stop, self.weight = open("stop.txt").read().split(), int(open(self.options.weight).read())

        def mapper(self, _, line):
            from mrjob.compat import jobconf_from_env

            for word in words.split(line):
                if word not in self.stop:
                    yield jobconf_from_env("my.prefix") + word, self.weight // len(word.strip("!"))

        def reducer(self, word, counts):
            yield word, sum(counts)

    if __name__ == "__main__":
        Count.run()
"""
HELPER = """
    from mrjob.py2 import to_unicode

    def split(line):
        return to_unicode(line).split()
"""


@pytest.fixture
def count(work):
    write("job/words.py", HELPER)
    write("job/stop.txt", "the")
    # It would be found first, in tasks too, if imports of mrjob were left to the search path.
    write("job/mrjob/__init__.py", "raise ImportError('not this one')")
    arguments = write("job/count.py", SCRIPT), "--weight", write("data/weight", "2"), "-D", "my.prefix=_"
    return lambda *more, **options: command("mrjob", *arguments, *more, **options)


@pytest.mark.parametrize("where", ["local", "cluster", pytest.param("dask", marks=pytest.mark.peers)])
def test_a_script_runs_with_its_modules_and_files(count, where, request, tmp_path_factory):
    if where == "cluster":
        where = request.getfixturevalue("shared_cluster").token
    elif where == "dask":
        dask = DaskCluster(tmp_path_factory.mktemp("dask")).__enter__()
        request.addfinalizer(dask.__exit__)
        dask.add_workers()
        where = dask.url
    done = count(input="a the b\na\n", env={"MAPREDUCE_CLUSTER": where})
    assert done.stdout == '"_a"\t4\n"_b"\t2\n'


def test_a_failure_names_the_line_and_the_script_s_frames_and_prints_no_output(count):
    done = count(write("in.txt", "a\n" * 50 + "!\n"), check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert 'at in.txt line 51: "!"' in done.stderr
    assert 'job/count.py", line 23, in mapper' in done.stderr
    assert done.stderr.endswith("by zero\n")
    assert done.stderr.count("File") == 1


def test_a_global_that_cannot_travel_is_made_again_in_tasks(work):
    script = """
        import sqlite3
        from mrjob.job import MRJob

        DATABASE, TIMES = sqlite3.connect(":memory:"), 1

        class Query(MRJob):
            def mapper(self, _, line):
                yield DATABASE.execute("select upper(?), ?", [line, TIMES]).fetchone()

        if __name__ == "__main__":
            TIMES = 2
            Query.run()
    """
    done = command("mrjob", write("a-query.py", script), "-q", input="a\n")
    assert done.stdout == '"A"\t2\n'


def test_another_runner_is_refused_by_name(count):
    done = count("-r", "emr", check=False)
    assert done.returncode == 2
    assert "there is no emr runner" in done.stderr
