"""A command's task is reused only while all that it may read is unchanged."""

import pytest

from mapreduce import JobFailed, mapreduce
from mapreduce.commands.repeatable import why_not_repeatable
from mapreduce.compat.streaming.job import StreamingJob
from tests.support.programs import parts, write


@pytest.fixture
def cached(fm):
    write("text", "a\nbb\n")
    return lambda *arguments: fm("map", "--cache", "-i", "./text", *arguments)


@pytest.mark.parametrize(
    "line",
    [
        "cat WORK/data/words",
        "grep -rh . WORK/data",
        "cat WORK/data/*",
        "name=ords; cat WORK/data/w$name",
        "cd WORK/data; cat words",
        "test -e WORK/data/bb && echo bb || echo a",
        "awk 'BEGIN { print ENVIRON[\"WORD\"] }'",
        "WORK/bin/beside",
        "beside",
    ],
)
def test_what_only_a_script_names_counts_for_the_cache(cached, work, monkeypatch, line):
    write("script", line.replace("WORK", str(work)))
    write("bin/beside", 'cat "$(dirname "$0")/table"').chmod(0o755)
    monkeypatch.setenv("PATH", str(work / "bin"), prepend=":")
    for word in ("a", "bb"):
        write("data/words", f"{word}\n"), write(f"data/{word}", ""), write("bin/table", f"{word}\n")
        monkeypatch.setenv("WORD", word)
        assert cached("--repeatable", "./script").out.decode() == f"{word}\n"
    assert "1 task reused" in cached("--repeatable", "./script").err


def test_a_command_that_may_read_the_clock_is_run_again_unless_it_is_said_to_be_repeatable(cached):
    first, second = (cached("cat >/dev/null; date +%N") for _ in range(2))
    assert first.out != second.out
    assert "`date` may read the clock" in second.err
    first, second = (cached("--repeatable", "cat >/dev/null; date +%N") for _ in range(2))
    assert first.out == second.out


def test_a_list_of_files_is_mapped_again(cached, work):
    write("text", f"{work}/words\n")
    for word in ("a\n", "b\n"):
        write("words", word)
        assert cached("cat $(cat %(input))").out.decode() == word


@pytest.mark.parametrize(
    ("command", "culprit"),
    [
        ("egrep -o '[a-z]+' | fm partition -n 9", ""),
        ("grep date 2>/dev/null | awk '$1 ~ /a|b/ { sum += $2 } END { print sum }' | sort -rn", ""),
        ('while read x; do echo "$(echo $x | tr a b)" $((1 + 2)); done <"$1"', ""),
        ("sed -e 's/one/two/g' | python3 count.py | ./count.py | awk -f count.awk", ""),
        ("curl -T - localhost", "curl"),
        ('echo "day $(cat | echo `date`)"', "date"),
        ("for x in a; do (cat; sh -c 'A=1 date'); done", "date"),
        ("cat <(date)", "date"),
        ("$COMMAND", "$COMMAND"),
        ("echo $RANDOM", "$RANDOM"),
        ("awk '{ \"date\" | getline now }'", "awk"),
        ("awk -f now.awk", "awk"),
        ("awk -f /usr/share/other.awk", "awk"),
        ("sed 's/.*/date/e'", "sed"),
        ("python3 now.py", "import time"),
        ("python3 -c 'import datetime; print(datetime.date.today())'", "python"),
        ("./now.pl", "perl"),
    ],
)
def test_only_known_programs_are_repeatable(work, command, culprit):
    scripts = {
        "count.py": "#!/usr/bin/env python3\nimport sys\nprint(len(list(sys.stdin)))",
        "count.awk": "END { print NR }",
        "now.py": "import clock",
        "clock.py": "import time",
        "now.awk": "END { print systime() }",
        "now.pl": "#!/usr/bin/perl\nprint time",
    }
    reason = why_not_repeatable(command, {name: str(write(name, text)) for name, text in scripts.items()})
    assert reason.startswith(f"`{culprit}`") if culprit else not reason


def test_a_resumed_streaming_job_sees_a_file_that_only_its_script_names(work):
    write("in", "a\n"), write("map.sh", f"cat {work}/table"), write("table", "old\n")
    words = ["-input", "in", "-output", "out", "-file", "map.sh", "-mapper", "map.sh", "-reducer"]
    with pytest.raises(JobFailed, match="status 1"):
        mapreduce(StreamingJob([*words, "false"]), cluster="inline", resume=True)
    write("table", "new\n")
    mapreduce(StreamingJob([*words, "cat"]), cluster="inline", resume=True)
    assert parts("out") == {"part-00000": b"new\t\n"}
