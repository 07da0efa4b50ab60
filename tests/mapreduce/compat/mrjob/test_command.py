"""`mapreduce mrjob`, as a user runs it."""

import pytest

from tests.support.dask import DaskCluster
from tests.support.programs import command, write
from tests.support.sshd import running_sshd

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


@pytest.fixture(
    params=["local", "cluster", *(pytest.param(n, marks=pytest.mark.peers) for n in ("ssh", "dask"))]
)
def environment(request, tmp_path_factory):
    """That of a command which is to run on each engine."""
    if request.param == "ssh":
        with running_sshd(tmp_path_factory.mktemp("sshd")) as sshd:
            yield {"MAPREDUCE_CLUSTER": "ssh://one", "PATH": sshd.path}
    elif request.param == "dask":
        with DaskCluster(tmp_path_factory.mktemp("dask")) as dask:
            dask.add_workers()
            yield {"MAPREDUCE_CLUSTER": dask.url}
    else:
        on_cluster = request.param == "cluster"
        yield {
            "MAPREDUCE_CLUSTER": request.getfixturevalue("shared_cluster").token if on_cluster else "local"
        }


def test_a_script_runs_with_its_modules_and_files(count, environment):
    done = count(input="a the b\na\n", env=environment)
    assert done.stdout == '"_a"\t4\n"_b"\t2\n'


@pytest.mark.parametrize("options", [(), ("-o", "out")])
def test_a_failure_names_the_line_and_the_script_s_frames_and_prints_no_output(count, options):
    done = count(write("in.txt", "a\n" * 50 + "!\n"), *options, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert 'at in.txt line 51: "!"' in done.stderr
    assert 'job/count.py", line 23, in mapper' in done.stderr
    assert "ZeroDivisionError" in done.stderr
    assert "skip_bad_records" not in done.stderr
    assert done.stderr.count("File") == 1


@pytest.mark.parametrize("cluster", ["local", "inline"])
def test_a_global_that_cannot_travel_is_made_again_in_tasks(work, cluster):
    script = """
        import re, sqlite3
        from mrjob.job import MRJob

        DATABASE, TIMES = sqlite3.connect(":memory:"), 1
        WORD = re.compile("")

        class Query(MRJob):
            end = ""

            def mapper(self, _, line):
                word = WORD.match(line)[0] + self.end
                yield DATABASE.execute("select upper(?), ?", [word, TIMES]).fetchone()

        if __name__ == "__main__":
            TIMES, WORD, Query.end = 2, re.compile("."), "!"
            Query.run()
    """
    done = command(
        "mrjob", write("a-query.py", script), "-q", input="a\n", env={"MAPREDUCE_CLUSTER": cluster}
    )
    assert (done.stdout, done.stderr) == ('"A!"\t2\n', "")


def test_another_runner_is_refused_by_name(count):
    done = count("-r", "emr", check=False)
    assert done.returncode == 2
    assert "there is no emr runner" in done.stderr


def test_tasks_start_afresh_with_the_scripts_modules_and_with_cmdenv(work):
    script = """
        import os
        from dataclasses import dataclass
        from mrjob.job import MRJob
        from mrjob.protocol import PickleProtocol

        import tally

        LABEL, LINES = os.environ.get("LABEL"), {"all": []}

        @dataclass
        class Count:
            value: int

        class Totals(MRJob):
            INTERNAL_PROTOCOL = PickleProtocol

            def mapper(self, _, line):
                import lazy

                LINES["all"].append(line)
                yield LABEL + lazy.MARK, Count(len(LINES["all"]) + next(tally.TICKS))

            def combiner(self, key, counts):
                yield key, Count(sum(count.value for count in counts))

            def reducer(self, key, counts):
                yield key, sum(count.value for count in counts)

        if __name__ == "__main__":
            Totals.run()
    """
    write("lib/tally.py", "TICKS = (n for n in range(100))")
    write("lib/lazy.py", "MARK = '!'")
    inputs = [write(f"in/{number}", "a\n") for number in range(8)]
    options = "--cmdenv", "LABEL=lines", "--cmdenv", f"PYTHONPATH={work}/lib"
    assert command("mrjob", write("job.py", script), *inputs, *options).stdout == '"lines!"\t8\n'


@pytest.mark.parametrize(
    ("value", "name"),
    [
        ('jobconf_from_env("my.limit", "1")', "the setting my_limit"),
        ('os.environ.get("map_input_file")', "the setting map_input_file"),
        ('os.path.exists("stop.txt")', "the job's file stop.txt"),
    ],
)
def test_a_top_level_that_looks_for_what_only_tasks_have_is_refused(work, value, name):
    script = f"""
        import os
        from mrjob.compat import jobconf_from_env
        from mrjob.job import MRJob

        VALUE = {value}

        class Job(MRJob):
            def mapper(self, _, line):
                yield line, VALUE

        Job.run()
    """
    options = "-D", "my.limit=5", "--files", write("lists/stop.txt", "a")
    assert (
        f"looks for {name} while" in command("mrjob", write("job.py", script), *options, check=False).stderr
    )
