"""The dashboard in another browser, and on another host."""

import json
import shlex
from urllib.parse import urlsplit

import pytest

from tests.framework.nodes.test_hosts import Site
from tests.support.browser import chromium, expect, installed, playwright
from tests.support.dashboard import made_up_job, made_up_master
from tests.support.firefox import firefox
from tests.support.gates import Gate
from tests.support.hosts import network
from tests.support.programs import until

pytestmark = pytest.mark.peers
RIGHT_ARROW = "\ue014"  # as WebDriver spells it


@pytest.fixture
def driver():
    with playwright.sync_playwright() as driver:
        yield driver


def test_a_jobs_page_works_in_firefox(tmp_path):
    with made_up_master() as master, firefox(installed("firefox-esr"), tmp_path) as page:
        master.output = "first\n"
        page.command("Navigate", url=master.url("/jobs/j"))
        page.evaluate("document.querySelector('.bar').focus()")
        page.press(RIGHT_ARROW)
        assert page.text("#readout") == "clean: map task 1 on w1: finished, 10.0 s"

        page.evaluate("getSelection().selectAllChildren(document.querySelector('.tail'))")
        master.jobs, master.output = [made_up_job(state="succeeded")], "first\nsecond\n"
        until(lambda: page.text(".heading .state") == "succeeded" and "second" in page.text(".tail"))
        assert page.evaluate("getSelection().toString()").startswith("first")


def test_a_backup_on_another_host_takes_the_dashboard_over(driver, cluster, work):
    def dashboard():
        return json.loads(site.command("status", "--json").stdout)["master"]["dashboard"]

    with network(work / "hosts", "one", "two", "status") as (one, two, user):
        launcher = work / "chromium"
        launcher.write_text(f'#!/bin/sh\nexec {shlex.join([*user.prefix, installed("chromium")])} "$@"\n')
        launcher.chmod(0o755)
        cluster.env["MAPREDUCE_DASHBOARD"] = "0.0.0.0"
        site, gate = Site(cluster, one, two, user), Gate(work, "map")
        backup, client = site.join("backup"), site.submit(gate)
        until(gate.notes)
        site.token = site.command("token").stdout.strip()  # which now lists the backup too
        page, old = chromium(driver, launcher, "10.77.0.*").new_page(), dashboard()
        page.goto(old)
        page.locator(".jobs a").click()
        expect(page.locator(".bar").last).to_contain_text("running")

        site.master.kill()
        backup.until_logged("dashboard at")
        expect(page.locator("#notice")).to_contain_text("mapreduce status")
        new = dashboard()
        assert urlsplit(old).hostname == one.address and new == old.replace(one.address, two.address)
        page.goto(new)
        page.locator(".jobs a").click()
        expect(page.locator(".bar").last).to_contain_text("running")
        bar, line = (
            page.locator(".bar rect").last.bounding_box(),
            page.locator(".takeover path").bounding_box(),
        )
        assert bar["x"] + 10 < line["x"] < bar["x"] + bar["width"]
        gate.open()
        expect(page.locator(".heading .state")).to_have_text("succeeded")
        assert client.wait(120) == 0
