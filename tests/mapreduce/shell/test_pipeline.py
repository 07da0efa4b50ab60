import pytest

from mapreduce import JobFailed
from mapreduce.shell.pipeline import Step, parse


def test_operators_divide_the_stages():
    assert parse("a | b || c < d > e <> f >- g < >- h") == [
        Step("a | b"),
        Step("c"),
        Step("d", regroups=True),
        Step("e", reduces=True),
        Step("f", regroups=True, reduces=True),
        Step("g", reduces=True, names_on_stdin=True),
        Step("h", regroups=True, reduces=True, names_on_stdin=True),
    ]


@pytest.mark.parametrize(
    "command",
    [
        "grep x 2>/dev/null",
        "grep x 2> /dev/null",
        "sort >out",
        "sort >> out",
        "a||b",
        "awk '$1 > 2 || $2 < 3'",
        'awk "\\$1 > 2" | tr \\> x',
        'echo "$(a "b > c" || d)"',
        "echo $(( 1 < 2 )) `a || b` $'\\' > '",
        "diff <(a || b) %(input)",
        "{ a %(input) || b; } | c",
        "if a %(input) || b; then c > d; fi",
        "case %(input) in a) b || c;; esac",
    ],
)
def test_an_operator_has_spaces_around_it_and_is_outside_quotes(command):
    assert parse(f"{command} > last") == [Step(command), Step("last", reduces=True)]


@pytest.mark.parametrize(
    ("command", "script"),
    [
        ("a -x | b", 'a -x "$@" | b'),
        ("a '|' 2>&1; b", "a '|' 2>&1 \"$@\"; b"),
        ("X=1 a && b", 'X=1 a "$@" && b'),
        ("a # why\nb", 'a "$@" # why\nb'),
        ("b | a %(input) x", 'b | a "$@" x'),
        ('a "%(input)" <%(input)', 'a "${@}" <"$@"'),
    ],
)
def test_the_file_is_the_last_argument_of_the_first_command_or_replaces_the_placeholder(command, script):
    assert Step(command).script() == script


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        ("", "no command"),
        ("a >", "no command after `>`"),
        ("<> a", "no command before `<>`"),
        ("a || || b", "no command after `||`"),
        ("a > out.txt", "write >out.txt"),
        ("a 'b", "never closed"),
        ("for x in 1; do a; done", "Write %(input)"),
        ("X=1; a", "Write %(input)"),
        ("set -e; a", "Write %(input)"),
        ("export X=1; a", "Write %(input)"),
    ],
)
def test_a_pipeline_that_makes_no_sense_is_explained(pipeline, message):
    with pytest.raises(JobFailed) as raised:
        [step.script() for step in parse(pipeline)]
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("pipeline", "reorders"),
    [
        ("a | fm partition -f 1 <> sort | uniq -c", True),
        ("fm partition -f 1 < sort -rn -k 2,2", True),
        ("fm partition -f 1 <> sort -m", False),
        ("fm partition -f 1 <> sort -s -k1,1", False),
        ("fm partition -f 1 <> sort -nu", False),
        ("fm partition -f 1 <> uniq | sort", False),
        ("fm partition -f 1 <> sort; head %(input)", False),
        ("fm partition -f 1; head 1 <> sort", False),
    ],
)
def test_lines_change_order_only_where_the_next_stage_cannot_tell(pipeline, reorders):
    first, second = parse(pipeline)
    assert ("--any-order" in first.script(second)) == reorders
