import subprocess
import sys
import time

from mapreduce import Items
from tests.support.jobs import add, as_pair, run


def test_the_summary_names_a_key_that_held_the_job_up_and_otherwise_nothing(capsys, monkeypatch):
    def slow(key, values):
        time.sleep(0.3 if key == "the" else 0)

    pairs = Items([("the", 1)] * 900 + [(number, 1) for number in range(100)])
    run(pairs, as_pair, add)
    assert "Held up" not in capsys.readouterr().err

    monkeypatch.setattr("framework.tracker.slots.Slots.total", 2)
    for threshold in "MIN_S", "MIN_SHARE":
        monkeypatch.setattr(f"framework.tracker.holdups.{threshold}", 0)
    run(pairs, as_pair, slow)
    summary = capsys.readouterr().err.partition("succeeded")[2]
    assert "the key 'the' has 90 % of the stage's pairs.\nAdd a combiner" in summary


def test_a_cancelled_program_says_so_once(work):
    program = """
import time
from mapreduce import Items, MapReduce, submit
job = submit(MapReduce(Items([1]), lambda key, value: time.sleep(600)), "local")
job.cancel()
job.wait()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("was cancelled")) == (1, 1)
