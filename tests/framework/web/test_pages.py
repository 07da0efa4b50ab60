import html
import re

import pytest

from framework.plan import HotKey, Metrics
from framework.views import Holdup, JobView, NodeView
from framework.web.app import create_app
from tests.support.dashboard import HOSTILE, MadeUpMaster, made_up_job


@pytest.fixture
def master():
    return MadeUpMaster()


def text_of(master, path):
    page = create_app(master, "token").test_client().get(f"{path}?token=token").text
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def test_a_job_that_has_left_the_history_says_so_and_nothing_false(master):
    master.jobs = [JobView("j", "", "succeeded", 0, expired=True)]
    text = text_of(master, "/jobs/j")
    assert "details have expired" in text and "Error" not in text and "No task" not in text


def test_a_job_says_when_there_are_no_workers(master):
    assert "no workers" in text_of(master, "/jobs/j")
    master.workers = (NodeView("w1", 1, "host", "", slots=1),)
    assert "no workers" not in text_of(master, "/jobs/j")


def test_a_job_shows_its_steps_its_profile_and_every_digit_of_a_counter(master):
    metrics = Metrics({"cents": 12345678901234.25}, profile={"f (a.py:1)": 2.0, "g (a.py:5)": 9.0})
    master.jobs = [made_up_job(metrics=metrics)]
    text = text_of(master, "/jobs/j")
    assert "clean: map" in text and "12,345,678,901,234.25" in text
    assert "g (a.py:5) 9.0 s f (a.py:1) 2.0 s" in text


def test_keys_functions_and_faults_stay_text(master):
    job = made_up_job(
        holdup=Holdup(5, HOSTILE, ""), metrics=Metrics(profile={HOSTILE: 1}), warnings=(f"`{HOSTILE}`",)
    )
    job.attempts[0].pairs, job.attempts[0].hot_keys = 100, (HotKey(HOSTILE, 100),)
    master.jobs, master.workers = [job], (NodeView("w1", 1, "host", "", fault=HOSTILE),)
    assert text_of(master, "/jobs/j").count(HOSTILE) == 4
    assert HOSTILE in text_of(master, "/")


def test_the_cluster_shows_benched_and_draining_workers_and_a_store_with_no_majority(master):
    master.workers = (
        NodeView("w1", 1, "a", "", fault="its disk is full"),
        NodeView("w2", 2, "b", "", draining=True),
    )
    master.store = {"members_away": ("b1",), "store_warning": "Run `make backup`.", "store_usable": False}
    text = text_of(master, "/")
    for told in "w1 benched", "its disk is full", "w2 draining", "no majority", "b1 away", "Run make backup":
        assert told in text
