"""A run replaces only the output of the same job, and the program is part of that."""

import os

import pytest

from tests.support.programs import python, rows, write

pytestmark = pytest.mark.usefixtures("work")


def program(word, out="out"):
    return (
        "from mapreduce import Items, MapReduce, mapreduce\n"
        f"mapreduce(MapReduce(Items([1]), lambda *_: [({word!r}, 1)], None, {out!r}), cluster='inline')"
    )


def test_another_program_with_a_lambda_is_refused_and_an_edited_one_is_not(work):
    python(write("project/one.py", program("one", "project/out")))
    refused = python(write("project/two.py", program("two", "project/out")), check=False)
    assert "the output of another job (<lambda> on Items, in ../one.py)" in refused.stderr
    assert rows("project/out") == [("one", "1")]
    os.rename("project", "moved")
    python(write("moved/one.py", program("edited")).name, cwd="moved")
    assert rows("moved/out") == [("edited", "1")]


def test_two_modules_that_one_launcher_runs_are_different_jobs():
    write("one.py", f"def main():\n    {program('one').replace(chr(10), '; ')}")
    write("two.py", f"def main():\n    {program('two').replace(chr(10), '; ')}")
    launcher = write("launch.py", "import sys\n__import__(sys.argv[1]).main()")
    python(launcher, "one")
    assert "another job" in python(launcher, "two", check=False).stderr


def test_a_tool_that_runs_a_script_is_not_taken_for_the_program():
    python("-m", "cProfile", "-o", os.devnull, write("one.py", program("one")))
    done = python("-m", "cProfile", "-o", os.devnull, write("two.py", program("two")), check=False)
    assert "another job" in done.stderr


def test_a_program_with_no_file_is_known_by_its_lambdas():
    python("-c", program("one"))
    python("-", input=f"\n\n{program('one')}")
    assert "another job" in python("-c", program("two"), check=False).stderr
