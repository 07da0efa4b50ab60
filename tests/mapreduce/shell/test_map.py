import json
import os
import re
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from mapreduce import JobFailed
from mapreduce.shell.watcher import follow
from mapreduce.storage import local
from tests.support.programs import REAL_DATA, needs_real_data, until, write

WORD_COUNT = "egrep -o '[A-Za-z]+' | fm partition -Z -f 1 -n 9 <> sort | uniq -c"


@pytest.fixture
def run(fm):
    write("in/a", "b a\nc a\n")
    write("in/b", "B a\n")
    return lambda pipeline, *flags, **options: fm("map", "-i", "./in/*", *flags, pipeline, **options)


def script(path, body):
    write(path, f"#!/bin/sh\n{body}\n").chmod(0o755)


def test_word_count_is_the_same_on_every_engine(run, engine):
    ran = run(WORD_COUNT, cluster=engine)
    assert sorted(map(bytes.split, ran.out.splitlines())) == [
        [b"1", b"B"],
        [b"1", b"b"],
        [b"1", b"c"],
        [b"3", b"a"],
    ]
    assert ran.out == run(WORD_COUNT).out
    assert "Stage 2, for each group: sort | uniq -c" in ran.err


@needs_real_data
def test_the_word_count_of_the_books_is_that_of_the_plain_pipeline(fm):
    plain = "egrep -oh '[A-Za-z]+' * | sort | uniq -c"
    books, environment = REAL_DATA / "books", os.environ | {"LC_ALL": "C"}
    expected = subprocess.check_output(plain, shell=True, cwd=books, env=environment).splitlines()
    assert sorted(fm("map", "-i", f"file://{books}/*", WORD_COUNT).out.splitlines()) == sorted(expected)


def test_a_script_splits_and_each_group_is_sorted_and_merged(fm, engine):
    numbers = [number * 7 % 120 for number in range(300)]
    for index in range(3):
        write(f"in/{index}", "".join(f"{number}\n" for number in numbers[index::3]))
    script("split.sh", """awk '{ print > int($1 / 10) }' "$1" """)
    out = fm("map", "-i", "./in", "./split.sh < sort -n > sort -n -m | uniq -c", cluster=engine).out
    counted = [tuple(map(int, line.split()))[::-1] for line in out.splitlines()]
    assert counted == sorted(Counter(numbers).items())


@pytest.mark.parametrize(
    ("pipeline", "expected"),
    [
        ("cat", "b a\nc a\nB a\n"),
        ("ls -A; true %(input)", ""),
        ("cat | tee z >y; echo out", "out\nb a\nc a\nb a\nc a\nout\nB a\nB a\n"),
        ("split -l 1 || basename", "xaa\nxab\nxaa\n"),
        ("split -l 1 || cut -c1 > cat | paste -sd+ -", "b+c+B\n"),
        ("split -l 1 < cut -c1 > cat | paste -sd+ -", "b+B\nc\n"),
        ("split -l 1 <> cat | head -1 > cat | paste -sd+ -", "b a+c a\n"),
        ("fm partition -n 0 -f 2 <> cat", "b a\nc a\nB a\n"),
        ("tr -cs a '\\n' <%(input) | grep a | fm partition -n 9 <> sort | uniq -c", "      3 a\n"),
        ("grep -o a | sh -c 'fm partition -n 9' <> awk 'END {if (NR) print NR}'", "3\n"),
        ("fm partition -n 2", "b a\nc a\nB a\n"),
        ("gzip -c >own.gz || gzip -dc", "b a\nc a\nB a\n"),
        ("cat >- xargs cat", "b a\nc a\nB a\n"),
        ("grep zzz <> cat | grep -c ''", "0\n"),
        ("echo", "../input/in/a\n../input/in/b\n"),
    ],
)
def test_operators_and_outputs(run, pipeline, expected):
    assert run(pipeline).out.decode() == expected


def test_commands_compare_bytes_whatever_the_locale(run, monkeypatch):
    monkeypatch.setenv("LC_ALL", "en_US.UTF-8")
    assert run("cat <> sort; echo $LC_COLLATE").out == b"B a\nb a\nc a\nC\n"


@pytest.mark.parametrize(
    "pipeline",
    [
        "grep zzz",
        "X=1 egrep zzz | sort; ",
        "cat | (grep zzz)",
        "cat >- xargs grep zzz",
        "true && grep zzz /dev/null",
        "false||cat | grep zzz",
        "[[ -f %(input) && -n a ]] && grep zzz /dev/null && false",
        "cat | sh -c 'cat | grep zzz'",
        "cat | { grep zzz; }",
        "cat >- xargs -n 1 grep zzz",
    ],
)
def test_a_grep_with_no_match_succeeds(run, pipeline):
    assert run(pipeline).out == b""


@pytest.mark.parametrize(
    ("pipeline", "status", "said"),
    [
        ("no_such_command | cat", 127, "no_such_command: command not found"),
        ("cat absent | sort", 1, "absent: No such file"),
        ("grep '\\(' | cat", 2, "grep: "),
        ("grep zzz | false", 1, ""),
        ("grep -q a && cat absent", 1, "absent: No such file"),
        ("awk 'NF != 3 {exit 1} /grep/ {print}'", 1, ""),
        ("false && grep a", 1, ""),
        ("grep -q a && false", 1, ""),
        ("grep -q zzz %(input)||exit 1; grep a", 1, ""),
        ("cat | (false && grep a)", 1, ""),
        ("echo | xargs false grep", 123, ""),
        ("grep a <absent", 1, "absent: No such file"),
        ("sh -c 'exit 3' grep||exit", 3, ""),
        ("cat | false |\n cat", 1, ""),
        ("cat; exit 3", 3, ""),
        ("cat; kill -SEGV $$", 139, ""),
    ],
)
def test_a_failure_names_the_input_command_status_and_stderr(run, pipeline, status, said):
    ran = run(pipeline, check=False)
    assert (ran.status, ran.out) == (1, b"")
    assert f"at ./in/a: `{pipeline}` ended with status {status}" in ran.err and said in ran.err


def test_stderr_is_passed_on_and_quiet_keeps_stdout_back(run):
    ran = run("cat; echo remark | rev >&2", "-q")
    assert ran.out == b"" and ran.err.count("kramer") == 2


def test_large_files_with_odd_names_and_bytes_pass_unchanged(fm):
    data = b"a\tb\xff\r\n" * 600_000 + b"no end"
    for name in ("a b'c.txt", "-n", "$(x)"):
        write(f"in/{name}", data)
    assert fm("map", "-i", "./in/*", "cat").out == b"\n".join([data] * 3)
    assert fm("map", "-i", "./in/*", "cat | head -1").out == b"a\tb\xff\r\n" * 3


@pytest.mark.parametrize(
    "pipeline",
    [
        "cat",
        "sh -c 'cat %(input)'",
        'sh -c "cat %(input)"',
        "cp %(input) . <> cat",
        "cp %(input) . >- xargs cat",
    ],
)
def test_names_are_never_run_or_taken_as_flags(fm, pipeline):
    for name in ("a b'c.txt", "-n", "$(echo x)", "new\nline", "*"):
        write(f"in/{name}", "data\n")
    assert fm("map", "-i", "./in", pipeline).out == b"data\n" * 5


def test_commands_cannot_harm_the_input_or_the_files_sent_along(run):
    write("notes", "mine\n")
    assert run("echo new | tee -a notes %(input) >/dev/null").out == b"mine\nnew\n" * 2
    assert (Path("notes").read_text(), Path("in/b").read_text()) == ("mine\n", "B a\n")
    assert run("true; cp -p notes kept").out == b"mine\n" * 2


def test_a_script_that_reads_only_stdin_gets_its_files_there(fm):
    write("in/1", "a\n" * 100_000), write("in/2", "b\n")
    script("upper.sh", "tr a-z A-Z")
    script("count.sh", "uniq -c")
    assert fm("map", "-i", "./in", "./upper.sh > ./count.sh").out.split() == [b"100000", b"A", b"1", b"B"]
    assert fm("map", "-i", "./in/2", "cat - %(input)").out == b"b\n"


def test_scripts_reach_a_worker_that_cannot_see_them(fm, work, monkeypatch):
    write("project/in", "x\n")
    for path in ("up.sh", "absolute.sh", "project/inner.sh"):
        script(path, f"echo {Path(path).stem}; [ -f unnamed ] && echo $0 | grep -c files/; true")
    write("project/unnamed", "")
    monkeypatch.chdir("project")
    monkeypatch.setattr(local, "is_here", lambda file: False)
    out = fm(
        "map", "-i", "./in", "--send", "unnamed", f"../up.sh; '{work}/absolute.sh'; sh -c './inner.sh 1'"
    ).out
    assert out.split() == [b"up", b"0", b"absolute", b"1", b"inner", b"0"]


@pytest.mark.parametrize("reduce", ["> cat", ">- xargs cat"])
def test_a_reduce_works_past_the_argument_limit(work, reduce):
    lines = "".join(f"{number:0200}\n" for number in range(700))
    write("in", lines)
    # One run makes all the files, after `<` has fixed their group. Linux's limit follows the stack's: 128 kB.
    arguments = ["-m", "mapreduce", "map", "-i", "./in", f"cat < fm partition -Z -n 0 -f 1 {reduce}"]
    limited = ["sh", "-c", 'ulimit -s 512; exec "$@"', "sh", sys.executable, *arguments]
    assert subprocess.check_output(limited, text=True) == lines


def test_more_names_than_any_command_can_take_are_explained(fm, monkeypatch):
    write("in", "x\n")
    monkeypatch.setattr("mapreduce.shell.map_tasks.StageCommand._move_in", lambda *_: ["x" * 1000] * 7000)
    assert "Use `>-`" in fm("map", "-i", "./in", "cat", check=False).err


def test_an_absolute_path_outside_the_store_gets_a_hint(run, fm, work):
    assert f"write file://{work}/in/*" in fm("map", "-i", f"{work}/in/*", "cat", check=False).err


def test_derived_files_can_be_browsed_and_are_not_input(run, fm):
    fm("store", "in/a", "in/b", "/etext/")
    ran = fm("map", "-q", "-i", "/etext/*", "cat | tee copy; echo said >&2 <> sort")
    job = re.search(r"Job (\w+) runs", ran.err)[1]
    folder = "/etext/b.d/cat%20%7C%20tee%20copy%3B%20echo%20said%20%3E%262"
    assert fm("cat", f"{folder}/stdout", f"{folder}/copy", f"{folder}/.stderr").out == b"B a\nB a\nsaid\n"
    status = json.loads(fm("cat", f"{folder}/.status").out)
    assert status["status"] == 0 and status["started_at"] <= status["ended_at"]
    assert fm("cat", f"/reduce/{job}/copy/stdout").out == b"B a\nb a\nc a\n"
    assert fm("map", "-i", "/etext/*", "cat").out == b"b a\nc a\nB a\n"


def test_cache_reruns_only_what_has_changed(run, work):
    log = work / "runs"

    def rerun(*flags):
        write(log, "")
        ran = run(f"./up.sh || cat; echo >>{log} <> sort", *flags)
        return ran.out, len(log.read_text())

    script("up.sh", 'cut -c1 "$1"')
    assert rerun("--cache") == (b"B\nb\nc\n", 2)
    assert rerun("--cache") == (b"B\nb\nc\n", 0)
    write("in/0", "z y\n")
    write("in/b", "A a\n")
    assert rerun("--cache") == (b"A\nb\nc\nz\n", 2)
    assert rerun("--cache", "-f")[1] == rerun()[1] == 3
    script("up.sh", 'cut -c3 "$1"')
    assert rerun("--cache") == (b"a\na\na\ny\n", 3)


def test_the_summary_counts_reused_tasks(run):
    run("cat", "--cache")
    assert "2 tasks reused" in run("cat", "--cache").err


def test_continuous_processes_files_as_they_arrive(fm, work):
    arguments = [sys.executable, "-m", "mapreduce", "map", "-c", "-i", "./in/*", "-i", "/new/*", "cat"]
    with (
        open("out", "wb") as out,
        subprocess.Popen(arguments, stdout=out, stderr=subprocess.DEVNULL) as process,
    ):
        try:
            write("one", "first").rename(write("in/.keep", "").with_name("one"))
            until(lambda: Path("out").read_text() == "first\n")
            fm("store", write("two", "second\n"), "/new/")
            until(lambda: Path("out").read_text() == "first\nsecond\n")
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 130


@pytest.mark.parametrize(
    ("all_each_time", "expected"),
    [(False, [{"a": 1}, {"b": 2}, {"a": 3}]), (True, [{"a": 1}, {"a": 3, "b": 2}])],
)
def test_continuous_waits_until_a_file_has_stopped_changing(all_each_time, expected):
    looks = [
        {},
        {"a": 1},
        {"a": 1, "b": 1},
        {"a": 1, "b": 2},
        {"a": 3, "b": 2},
        {"a": 3, "b": 2},
        {"a": 3, "b": 2},
    ]
    runs = []
    follow(
        iter({"*": look} for look in looks), lambda _, files: runs.append(files), all_each_time=all_each_time
    )
    assert runs == expected


def test_continuous_tries_again_only_if_the_input_changed():
    tried = []

    def fail(_, files):
        tried.append(files)
        raise JobFailed("no")

    with pytest.raises(JobFailed):
        follow(iter({"*": {"a": stamp}} for stamp in (1, 1, 2, 2, 2)), fail, all_each_time=False)
    assert tried == [{"a": 1}, {"a": 2}]


def test_filemaps_forms_of_command(run, fm, work):
    fm("-v", "store", "in/a", "in/b", "/etext/")
    fm("-vvv", "map", "-qi", "/etext/*", "cat <")
    listed = [f"/etext/{name}.d/cat/{file}" for name in "ab" for file in ("", ".status", ".stderr", "stdout")]
    assert fm("-v", "--verbose", "ls", "-1", "/etext/*/*").out.decode().split() == listed
    assert [line.split()[-1] for line in fm("ls", "-l", "/*/a/*").out.decode().splitlines()] == listed[:4]
    assert fm("cat", "/etext/*/*/*").out == b"b a\nc a\nB a\n"
    fm("get", "/etext/b/cat/stdout", "got")
    assert (work / "got").read_bytes() == b"B a\n"
    # Only those three commands reach below a file, and only if nothing stored matches.
    assert fm("rm", "-R", "/etext/*/*", check=False).status
    assert fm("map", "-i", "/etext/*/*", "cat", check=False).status
    fm("store", "in/a", "/etext/more/")
    assert fm("ls", "/etext/*/*").out == b"/etext/more/a\n"


def test_a_quiet_job_does_not_show_its_stages(run, monkeypatch):
    assert "Stage 1" in run("cat").err
    monkeypatch.setenv("MAPREDUCE_QUIET", "1")
    assert run("cat").err == ""


@pytest.mark.parametrize(("variable", "name", "count"), [("LC_ALL", "C.UTF-8", 1), ("LC_ALL", "C", 0)])
def test_commands_know_the_characters_of_the_shells_locale(fm, monkeypatch, variable, name, count):
    monkeypatch.setenv(variable, name)
    write("menu", "café\n")
    assert fm("map", "-i", "./menu", "grep -ci CAFÉ").out == b"%d\n" % count


@pytest.mark.parametrize(
    "option", ["-fWORK/words", "-hfwords", "--file=words", "-f'WORK/words'", "-f $WORDS", "-f WORK/wor?s"]
)
def test_a_file_that_an_option_names_counts_for_the_cache(fm, work, monkeypatch, option):
    monkeypatch.setenv("WORDS", str(work / "words"))
    write("text", "a\nbb\n")
    for word in ("a\n", "bb\n"):
        write("words", word)
        pipeline = f"grep {option.replace('WORK', str(work))}"
        assert fm("map", "--cache", "-i", "./text", pipeline, cluster="local").out.decode() == word


def test_a_file_that_is_glued_to_an_option_is_sent(fm, work, monkeypatch):
    monkeypatch.setattr("mapreduce.commands.workplace.local.is_here", lambda file: file.name == "./text")
    write("text", "a\n"), write("my words", "")
    assert fm("map", "-i", "./text", f"echo -f'{work}/my words'").out.startswith(b"-f../files/")


@pytest.mark.parametrize("command", ["awk 'PROGRAM'", "awk -f count.awk", "./outer.sh", "sh test.sh"])
def test_a_file_that_only_code_names_is_sent(fm, command):
    program = 'BEGIN { while ((getline word < "words") > 0) n++; print n + 0 }'
    write("text", "a\n"), write("words", "a\nb\n"), write("count.awk", program)
    script("outer.sh", "awk -f count.awk")
    script("test.sh", "if [ -f words ]; then echo 2; fi")
    assert fm("map", "-i", "./text", command.replace("PROGRAM", program)).out == b"2\n"


def test_a_pattern_for_files_that_are_not_sent_is_refused(fm):
    write("lists/stop", "a\n"), write("text", "a\n")
    arguments = "-i", "./text", "cat %(input) >/dev/null; for list in lists/*; do echo $list; done"
    assert "Give --send lists" in fm("map", *arguments, check=False).err
    assert fm("map", "--send", "lists", *arguments).out == b"lists/stop\n"


def test_a_file_that_a_script_has_left_from_a_trial_is_not_repeated(fm):
    write("text", "a\n"), write("result", "old\n")
    script("redirect.sh", "cat >>result; wc -l result >&2")
    assert fm("map", "-i", "./text", "./redirect.sh").out == b"a\n"
    script("tee.sh", "tee -a result >/dev/null")
    assert fm("map", "-i", "./text", "./tee.sh").out == b"a\n"
