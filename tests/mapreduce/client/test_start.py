"""What makes a program's first job start quickly, and what that must not cost the program."""

import subprocess
import sys
import textwrap

JOB = """
from mapreduce import Items, MapReduce, mapreduce
mapreduce(MapReduce(Items([1]), lambda key, value: [(key, value)]), quiet=True)
"""


def printed_by(before, after=""):
    """Run a small job between two pieces of code in a new program, and return the words that it prints."""
    program = textwrap.dedent(before) + JOB + textwrap.dedent(after)
    return subprocess.check_output([sys.executable, "-c", program], text=True).split()


def test_the_template_starts_before_what_is_slow_is_imported():
    spy = """
        import sys

        def note(event, arguments):
            if event == "subprocess.Popen":
                print("started", *sorted({"msgspec", "mapreduce.storage"} & sys.modules.keys()))

        sys.addaudithook(note)
    """
    assert printed_by(spy) == ["started"]


def test_a_dataset_starts_the_template_before_the_planner_is_imported():
    program = """
        import sys
        import mapreduce as mr

        def note(event, arguments):
            if event == "subprocess.Popen":
                slow = {"mapreduce.planning.nodes", "mapreduce.storage"}
                print("started", *sorted(slow & sys.modules.keys()))

        sys.addaudithook(note)
        rows = mr.from_items([{"id": 1}])
        rows.join(rows, "id").sort("id").count()
    """
    printed = subprocess.check_output([sys.executable, "-c", textwrap.dedent(program)], text=True)
    assert printed == "started\n"


def test_the_collector_is_left_as_the_program_set_it():
    before = "import gc; gc.set_threshold(123, 4, 5); mine = []; gc.freeze()"
    after = "print(*gc.get_threshold()[:2], gc.isenabled(), any(each is mine for each in gc.get_objects()))"
    assert printed_by(before, after) == ["123", "4", "True", "False"]


def test_the_programs_cycles_are_still_finalised_at_exit():
    after = """
        class Cycle:
            def __init__(self):
                self.itself = self

            def __del__(self):
                print("finalised")

        alive = Cycle()
        Cycle()
    """
    assert printed_by("", after) == ["finalised", "finalised"]
