"""Jobs with known answers, run in this process."""

import gzip
import io
import json
import os
import runpy
import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from mapreduce import JobFailed, mapreduce
from mapreduce.compat.mrjob.api import protocol
from mapreduce.compat.mrjob.api.compat import jobconf_from_env
from mapreduce.compat.mrjob.api.step import JarStep, MRStep
from mapreduce.compat.mrjob.imports import MODULES
from mapreduce.compat.mrjob.job import MRJob
from mapreduce.compat.mrjob.phases import phases_of
from mapreduce.compat.mrjob.runner import Runner
from mapreduce.compat.mrjob.state import may_keep_state
from tests.support.disks import damage_when_read
from tests.support.programs import parts, write


@pytest.fixture(autouse=True)
def inline(work, monkeypatch):
    monkeypatch.setattr(Runner, "launch", partial(mapreduce, cluster="inline"), raising=False)


def job_of(*steps, **settings):
    return type("Job", (MRJob,), {"steps": lambda self: steps, **settings})


def run(job_class, *args, stdin=b""):
    job = job_class(list(map(str, args))).sandbox(stdin=io.BytesIO(stdin))
    job.run_job()
    return job.stdout.getvalue().decode().split("\n")[:-1]


def listed(key, values):
    yield key, list(values)


def numbers(_, line):
    return [("n", int(word)) for word in line.split()]


def test_only_a_line_feed_ends_a_line_and_other_bytes_are_latin_1(monkeypatch):
    content = b"\xef\xbb\xbfa\r\nb\rc\n\xe9\r\r\n\n\xc3\xa9\r"
    expected = [r'"\ufeffa"', r'"b\rc"', r'"\u00e9"', '""', r'"\u00e9"']
    job = job_of(MRStep(mapper=lambda *pair: [pair]), OUTPUT_PROTOCOL=protocol.JSONValueProtocol)
    assert run(job, write("in.gz", gzip.compress(content))) == expected
    monkeypatch.setattr("mapreduce.planning.inputs.default_split_bytes", lambda *_: 1)
    assert run(job, stdin=content) == expected


def test_a_task_runs_again_if_the_lines_that_it_holds_for_a_command_are_damaged(monkeypatch):
    lines = [f"{number:05}\tx" for number in range(20_000)]
    damaged = damage_when_read(monkeypatch, "lines-")
    assert run(job_of(MRStep(mapper_cmd="cat")), write("in", "\n".join(lines))) == lines
    assert damaged


def test_a_damaged_copy_of_stdin_fails_the_job(monkeypatch):
    damage_when_read(monkeypatch, "stdin")
    with pytest.raises(JobFailed, match=r"the file stdin in the scratch folder .* is damaged"):
        run(job_of(MRStep(mapper=numbers)), stdin=b"1 2 3\n" * 100)


def test_keys_are_grouped_and_ordered_by_their_json():
    keys = [1, 1.0, True, 10, 2, (1, 2), [1, 2], {"a": 1, "b": 2}, {"b": 2, "a": 1}, "a", "a b"]

    def reducer(key, values):
        assert iter(values) is values
        yield key, repr(list(values))

    job = job_of(MRStep(mapper=lambda *_: [(key, (0,)) for key in keys], reducer=reducer))
    once = '"a b"', '"a"', "1", "1.0", "10", "2", "true", '{"a": 1, "b": 2}', '{"b": 2, "a": 1}'
    expected = [f'{key}\t"[[0]]"' for key in once]
    assert run(job, stdin=b"x") == [*expected[:6], '[1, 2]\t"[[0], [0]]"', *expected[6:]]


@pytest.mark.parametrize("internal", [protocol.JSONProtocol, protocol.ReprProtocol])
def test_sort_values_compares_text_for_combiners_too(internal):
    step = MRStep(mapper=numbers, combiner=listed, reducer=listed)
    job = job_of(step, SORT_VALUES=True, INTERNAL_PROTOCOL=internal)
    assert run(job, stdin=b"9 10 1 100") == ['"n"\t[[1, 10, 100, 9]]']


def test_a_combiner_sees_each_pair_exactly_once():
    def mapper(_, line):
        yield "rare", 0
        yield from (("common", n) for n in range(300_000))

    def combiner(key, values):
        yield key, [len(list(values))]

    job = job_of(MRStep(mapper=mapper, combiner=combiner, reducer=listed))
    assert run(job, stdin=b"x") == ['"common"\t[[300000]]', '"rare"\t[[1]]']


def test_init_and_final_yield_even_with_no_input():
    def says(word):
        return lambda: [(word, 1)]

    hooks = {name: says(name) for name in ("mapper_init", "mapper_final", "reducer_init", "reducer_final")}
    order = "reducer_init", "mapper_final", "mapper_init", "reducer_final"
    assert run(job_of(MRStep(**hooks))) == [f'"{name}"\t1' for name in order]


def test_a_mapper_s_final_follows_records_and_shared_totals_start_afresh():
    class Longest(MRJob):
        seen = []

        def mapper(self, _, line):
            self.seen.append(line)

        def mapper_final(self):
            yield jobconf_from_env("map.input.file"), [len(self.seen), len(max(self.seen))]

    files = write("a", "x\n"), write("b", "y\n"), write("c", "z" * 100)
    assert run(Longest, *files) == ['"file://a"\t[1, 1]', '"file://b"\t[1, 1]', '"file://c"\t[1, 100]']
    assert "map_input_file" not in os.environ


def test_commands_and_filters_pass_lines():
    def words(_, line):
        return Counter(line.split()).items()

    job = job_of(
        MRStep(mapper_pre_filter="grep -v skip", mapper=words, reducer_cmd="sed 's/a/$a|/'"),
        MRStep(reducer=lambda word, counts: [(word, sum(counts))]),
    )
    assert run(job, stdin=b"a b a\nskip a\nb\n") == ['"$a|"\t2', '"b"\t2']
    with pytest.raises(JobFailed, match="no_such_command"):
        run(job_of(MRStep(mapper_cmd="no_such_command")), stdin=b"a\n")


def test_mapper_raw_gets_a_decompressed_copy(work):
    def raw(path, uri):
        with open(path) as file:
            yield uri, file.read()
        os.remove(path)

    files = write("a.txt.gz", gzip.compress(b"a\n")), write("b.txt", "b")
    assert run(job_of(MRStep(mapper_raw=raw)), *files) == [
        f'"{work}/a.txt.gz"\t"a\\n"',
        f'"{work}/b.txt"\t"b"',
    ]
    assert files[1].exists()


def test_a_runner_gives_parts_pairs_and_counters():
    class Sum(MRJob):
        def mapper(self, _, line):
            self.increment_counter("in.put, all", "lines")
            return numbers(_, line)

        def reducer(self, key, values):
            yield key, sum(values)

    job = Sum([str(write("in.txt", "1 2\n3\n")), "-o", "out"])
    with job.make_runner() as own:
        own.run()
        assert list(job.parse_output(own.cat_output())) == [("n", 6)]
        assert own.counters() == [{"in.put; all": {"lines": 2}}]
    assert parts("out") == {"part-00000": b'"n"\t6\n'}
    assert os.path.getsize("out/_SUCCESS") == 0
    with pytest.raises(JobFailed, match="out"):
        run(job_of(MRStep(mapper=numbers, reducer=listed)), "in.txt", "-o", "out")


def test_a_pair_that_cannot_be_written_names_its_yield_and_its_line():
    def mapper(_, line):
        yield 1, {line} if line == "bad" else line

    with pytest.raises(JobFailed, match=r'(?s)in.txt line 41: "bad".*type set.*yielded in mapper'):
        run(job_of(MRStep(mapper=mapper, reducer=listed)), write("in.txt", "good\n" * 40 + "bad\n"))


@pytest.mark.parametrize(
    ("job", "name"),
    [
        (job_of(MRStep(mapper=numbers), JarStep("a.jar")), "step 2: it is a JarStep"),
        (job_of(MRStep(mapper=numbers), HADOOP_INPUT_FORMAT="a.B"), "HADOOP_INPUT_FORMAT"),
        (job_of(MRStep(reducer=listed, jobconf={"stream.num.map.output.key.fields": 2})), "key.fields"),
        (job_of(MRStep(reducer=listed, jobconf={"mapred.reduce.tasks": 0})), "mapreduce.job.reduces"),
        (job_of(MRStep(mapper=numbers), map_pairs=lambda *_: ()), "overrides map_pairs"),
        (job_of(MRStep(reducer=listed), run_reducer=lambda *_: ()), "overrides run_reducer"),
        (job_of(MRStep(reducer_final=lambda: print("total"))), "the reducer printed 'total'"),
        (job_of(MRStep(mapper_final=lambda: os.system("echo sum") or None)), "the mapper printed 'sum"),
        (job_of(MRStep(mapper_cmd='grep "a')), "No closing quotation"),
        (job_of(MRStep(mapper=numbers), FILES=["missing.txt"]), "missing.txt"),
    ],
)
def test_what_cannot_apply_is_refused_by_name(job, name):
    with pytest.raises(JobFailed, match=name):
        run(job)


def test_a_mapper_that_remembers_gets_whole_files_and_such_a_reducer_every_key(monkeypatch):
    class Ranks(MRJob):
        in_header, rank = True, 0

        def mapper(self, _, line):
            if not self.in_header:
                yield line, None
            self.in_header = False

        def reducer(self, key, _):
            self.rank += 1
            yield self.rank, key

    monkeypatch.setattr("mapreduce.planning.inputs.default_split_bytes", lambda *_: 1)
    monkeypatch.setattr("mapreduce.planning.rules.partitions.default_partitions", lambda _: 3)
    files = write("a", "name\nc\na\n"), write("b", "name\nd\nb\n")
    assert run(Ranks, *files) == ['1\t"a"', '2\t"b"', '3\t"c"', '4\t"d"']
    starts = job_of(MRStep(mapper_init=lambda: [("start", 1)], mapper=lambda *_: ()))
    assert len(run(starts, *files, "-D", "mapred.map.tasks=1")) == 2


def test_a_last_step_sorts_the_whole_output(monkeypatch):
    monkeypatch.setattr("mapreduce.planning.rules.partitions.default_partitions", lambda _: 3)
    job = job_of(
        MRStep(mapper=lambda *_: [(f"{n * 7 % 50:02}", 0) for n in range(50)]), MRStep(reducer=listed)
    )
    assert run(job, stdin=b"x") == [f'"{n:02}"\t[0]' for n in range(50)]


def test_a_trial_shows_lines_as_text(monkeypatch, capsys):
    monkeypatch.setenv("MAPREDUCE_LIMIT", "2")
    monkeypatch.delenv("MAPREDUCE_QUIET", raising=False)
    assert run(job_of(MRStep(mapper=numbers, reducer=listed)), stdin=b"1\n2\n3\n") == ['"n"\t[1, 2]']
    assert ' "n"  [1, 2]\n' in capsys.readouterr().err


def test_a_configuration_is_refused_if_it_could_change_the_result(monkeypatch):
    job, harmless = job_of(MRStep(mapper=numbers)), "runners:\n  emr:\n    region: x\n    # setup: y\n"
    monkeypatch.setenv("MRJOB_CONF", str(write("zone.conf", f"{harmless}    cmdenv:\n      TZ: UTC\n")))
    with pytest.raises(JobFailed, match=r"zone\.conf sets cmdenv, and"):
        run(job)
    for options in (["--no-conf"], ["-c", write("plain.conf", harmless)]):
        assert run(job, *options, stdin=b"1") == ['"n"\t1']


def test_a_protocol_that_names_a_json_package_uses_it(monkeypatch):
    compact = SimpleNamespace(dumps=partial(json.dumps, separators=(",", ":")), loads=json.loads)
    monkeypatch.setitem(sys.modules, "ujson", compact)
    ultra = protocol.UltraJSONProtocol
    job = job_of(MRStep(mapper=numbers, reducer=listed), INTERNAL_PROTOCOL=ultra, OUTPUT_PROTOCOL=ultra)
    assert run(job, stdin=b"1 2") == ['"n"\t[1,2]']


def test_gzip_under_another_name_is_read_once():
    content = gzip.compress(b"".join(b"%d\n" % n for n in range(100)))
    assert run(job_of(MRStep(mapper=numbers)), stdin=content) == [f'"n"\t{n}' for n in range(100)]


@pytest.fixture
def divided(monkeypatch):
    """Have even the smallest input divided, wherever that is allowed."""
    monkeypatch.setattr("mapreduce.planning.inputs.default_split_bytes", lambda *_: 1)
    for name in ("default_partitions", "combined_partitions"):
        monkeypatch.setattr(f"mapreduce.planning.rules.partitions.{name}", lambda _: 3)


def test_each_task_starts_from_a_fresh_class():
    ticks = iter(range(99))

    class Totals(MRJob):
        seen = {"words": Counter()}

        def mapper(self, _, line, lines=[]):  # noqa: B006
            lines.append(line)
            self.seen["words"].update(lines)
            type(self).added = getattr(self, "added", 0) + 1 + next(ticks)

        def mapper_final(self):
            yield from [*self.seen["words"].items(), ("added", self.added)]

        def combiner(self, word, counts):
            yield word, sum(counts) + len(self.seen["words"])

        def reducer(self, word, counts):
            yield word, sum(counts)

    assert run(Totals, *(write(f"in/{n}", "a\n") for n in range(32))) == ['"a"\t32', '"added"\t32']


@pytest.mark.usefixtures("divided")
@pytest.mark.parametrize("role", ["mapper", "reducer"])
@pytest.mark.parametrize("form", ["class", "init", "later step"])
def test_code_that_ranks_is_not_divided(role, form):
    class Ranks(MRJob):
        rank = None if form == "init" else iter(range(1, 99))

        def steps(self):
            own = {role: self.ranked} | ({f"{role}_init": self.begin} if form == "init" else {})
            if form == "later step":
                return [MRStep(mapper=lambda _, line: [(line, 0)], reducer=listed), MRStep(**own)]
            return [MRStep(**{"mapper": lambda _, line: [(line, 0)]} | own)]

        def begin(self):
            self.rank = iter(range(1, 99))

        def ranked(self, key, _):
            yield next(self.rank), 0

    assert run(Ranks, write("in", "\n".join("abcdefgh"))) == [f"{n}\t0" for n in range(1, 9)]


@pytest.mark.usefixtures("divided")
def test_a_command_may_keep_state():
    assert run(job_of(MRStep(mapper_cmd="tail -n +2")), write("in", "head\na\nb\n")) == ["a", "b"]


@pytest.mark.parametrize("script", ["mr_wordcount", "mr_followers"])
def test_the_benchmarks_scripts_are_divided(script, monkeypatch):
    for name in ("job", "step"):
        monkeypatch.setitem(sys.modules, f"mrjob.{name}", MODULES[name])
    names = runpy.run_path(str(Path(__file__).parents[4] / f"benchmarks/programs/{script}.py"))
    job = (names.get("WordCount") or names["Followers"])([])
    assert [phase for phase in phases_of(job.steps()) if may_keep_state(job, phase)] == []


def test_cmdenv_sets_the_zone_and_goes_before_a_path():
    def mapper(*_):
        yield time.strftime("%H", time.localtime(0)), os.environ["PATH"]

    zone, options = time.tzname, ("--cmdenv", "TZ=JST-9", "--cmdenv", "PATH=/x")
    assert run(job_of(MRStep(mapper=mapper)), *options, stdin=b"a") == [f'"09"\t"/x:{os.environ["PATH"]}"']
    assert time.tzname == zone


def test_options_may_stand_between_inputs_and_a_default_file_may_be_missing():
    class Stop(MRJob):
        def configure_args(self):
            super().configure_args()
            self.add_file_arg("--stop", default="missing.txt")

        def mapper(self, _, line):
            yield line, self.options.stop

    assert run(Stop, write("a", "a"), "-q", write("b", "b")) == ['"a"\t"missing.txt"', '"b"\t"missing.txt"']


@pytest.mark.parametrize("other", ["in/a", "in", "in/*"])
def test_a_file_that_mrjob_would_read_twice_is_refused(other):
    with pytest.raises(JobFailed, match="in/a twice"):
        run(job_of(MRStep(mapper=numbers)), write("in/a", "1"), other)


def test_a_failed_task_leaves_the_process_as_it_was():
    before = sys.stdout, sys.modules[__name__], dict(os.environ)
    with pytest.raises(JobFailed, match="ValueError"):
        run(job_of(MRStep(mapper=numbers, mapper_init=list)), "--cmdenv", "A=1", stdin=b"x")
    assert (sys.stdout, sys.modules[__name__], dict(os.environ)) == before


def test_a_later_job_starts_from_the_class_as_it_is_then():
    class Labelled(MRJob):
        def mapper_final(self):
            yield self.label, 1

    for label in "ab":
        Labelled.label = label
        assert run(Labelled) == [f'"{label}"\t1']


def test_a_resumed_job_sees_a_file_that_a_command_reads(monkeypatch):
    monkeypatch.setenv("MAPREDUCE_RESUME", "1")
    job = job_of(MRStep(mapper_cmd="grep -f words", reducer_cmd="grep -vf last"))
    write("in", "a\nb\n"), write("words", "a\n")
    with pytest.raises(JobFailed, match="status 2"):
        run(job, "in")
    write("words", "b\n"), write("last", "z\n")
    assert run(job, "in") == ["b"]


@pytest.mark.usefixtures("divided")
@pytest.mark.parametrize("method", ["__init__", "load_args", "steps"])
def test_state_that_only_a_task_makes_is_not_divided(method):
    class Ranks(MRJob):
        rank = None

        def mapper(self, _, line):
            yield next(self.rank), line

    def preparing(self, *arguments):
        result = getattr(MRJob, method)(self, *arguments)
        if self.is_task() if method == "steps" else self.options.run_mapper:
            self.rank = iter(range(9))
        return result

    setattr(Ranks, method, preparing)
    assert run(Ranks, write("in", "a\nb\nc\n")) == ['0\t"a"', '1\t"b"', '2\t"c"']


def test_a_hidden_file_in_a_folder_is_refused_since_mrjobs_runners_differ():
    job = job_of(MRStep(mapper=numbers))
    write("in/a", "1"), write("in/.keep", ""), write("in/_SUCCESS", "")
    assert run(job, "in", "-o", "out") == []
    assert run(job_of(MRStep(mapper=lambda *_: [(1, 1)])), "out") == ["1\t1"]
    write("in/.old/b", "2")
    with pytest.raises(JobFailed, match=r"in/\.old/b"):
        run(job, "in")
    assert run(job, "in/*") == ['"n"\t1']


def test_inputs_are_read_in_the_order_given():
    files = write("b", "1"), write("c/a", "2").parent, write("a", "3")
    assert run(job_of(MRStep(mapper=numbers, reducer=listed)), *files) == ['"n"\t[1, 2, 3]']


def test_what_a_constructor_adds_to_its_class_is_there_once_in_a_task(monkeypatch, capfd):
    class Stops(MRJob):
        stops = ["a"]

        def load_args(self, args):
            super().load_args(args)
            self.stops.append("b")

        def mapper(self, _, line):
            yield line, self.stops

    monkeypatch.setattr(sys, "argv", ["stops.py", str(write("in", "x"))])
    Stops.run()
    assert (capfd.readouterr().out, Stops.stops) == ('"x"\t["a", "b"]\n', ["a", "b"])


def test_what_a_constructor_takes_from_its_class_is_there_for_a_task_to_take(monkeypatch, capfd):
    class Stops(MRJob):
        defaults = ["a"]

        def load_args(self, args):
            super().load_args(args)
            self.stops = self.defaults
            del type(self).defaults

        def mapper(self, _, line):
            yield line, self.stops

    monkeypatch.setattr(sys, "argv", ["stops.py", str(write("in", "x"))])
    Stops.run()
    assert (capfd.readouterr().out, hasattr(Stops, "defaults")) == ('"x"\t["a"]\n', False)


def test_a_script_may_import_from_mrjobs_job_module_what_that_imports():
    names = {"MRStep", "SparkStep", "JSONProtocol", "RawValueProtocol", "UsageError", "os", "sys"}
    assert names <= vars(MODULES["job"]).keys()
