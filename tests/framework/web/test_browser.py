import shutil

import pytest

from mapreduce import JobFailed, submit
from mapreduce.config import Mapper, MapReduce
from tests.support.dashboard import HOSTILE, Api, gated_job
from tests.support.programs import write

playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is in the dev extra")
expect = playwright.expect
expect.set_options(timeout=60_000)
CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on the PATH")
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture
def page(browser):
    """A test fails if a script does, or if the page wants what its policy forbids, such as another host."""
    faults = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Security Policy" in message.text and faults.append(message.text))
        yield page
    assert faults == []


def test_a_job_appears_by_itself_and_the_button_cancels_it(page, shared_cluster, tmp_path):
    page.goto(Api(shared_cluster).url)
    expect(page.locator("#workers tbody tr")).to_have_count(2)
    job = gated_job(tmp_path / "gate", shared_cluster.token)
    try:
        page.locator(f"a[href='/jobs/{job.id}']").click()
        expect(page.locator("#output pre")).to_contain_text("at the gate")
        page.once("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Cancel job").click()
        expect(page.locator(".heading .state")).to_have_text("cancelled")
        expect(page.get_by_role("button")).to_have_count(0)
        with pytest.raises(JobFailed, match="cancelled"):
            job.wait(60)
    finally:
        job.cancel()
    page.go_back()
    expect(page.locator("#workers")).to_be_visible()


def test_the_token_leaves_the_address_bar_and_the_browser_remembers_it(page, shared_cluster):
    api = Api(shared_cluster)
    page.goto(api.origin)
    expect(page.locator("main")).to_contain_text("mapreduce status")
    page.goto(api.url)
    expect(page).to_have_url(f"{api.origin}/")
    page.goto(f"{api.origin}/jobs?token=mistyped")
    expect(page.locator("table.jobs")).to_be_visible()


def test_users_text_stays_text(page, shared_cluster, work):
    class Hostile(Mapper):
        def map(self, key, value):
            self.context.count(HOSTILE)
            print(HOSTILE, flush=True)
            return [(value, 1)]

    def fail(key, values):
        raise ValueError(HOSTILE)

    name = """"><img src=x onerror=alert(1)>.txt"""
    job = submit(MapReduce(write(name, "a\n"), Hostile(), fail), shared_cluster.token)
    with pytest.raises(JobFailed):
        job.wait(60)
    page.goto(Api(shared_cluster).url)
    page.get_by_role("link", name=name).click()
    expect(page.locator("h1")).to_contain_text(name)
    for section in ("#error", "#counters", "#output"):
        expect(page.locator(section)).to_contain_text(HOSTILE)
    expect(page.locator("main img, main script")).to_have_count(0)


def test_an_open_page_follows_a_failover_and_shows_it(page, cluster, tmp_path):
    api = Api(cluster.up(workers=1, backups=1))
    job = gated_job(tmp_path / "gate")
    page.goto(f"{api.origin}/jobs/{job.id}?token={api.token}")
    expect(page.locator("#output")).to_contain_text("at the gate")

    cluster.master.kill()
    expect(page.locator(".takeover")).to_contain_text("new master")
    (tmp_path / "gate").touch()
    expect(page.locator(".heading .state")).to_have_text("succeeded")
    assert dict(job.wait(60)) == {"a": 1}
    assert Api(cluster).url == api.url

    page.get_by_role("link", name="Cluster").click()
    expect(page.locator("#members")).to_contain_text(f"pid {cluster.backups[0].pid}")
    expect(page.locator("#notice")).to_be_empty()
    cluster.backups[0].kill()
    expect(page.locator("#notice")).to_contain_text("No master answers")
