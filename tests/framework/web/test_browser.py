import pytest
from msgspec.structs import replace

from framework.plan import HotKey, Metrics
from framework.views import AttemptView, NodeView
from mapreduce import JobFailed, submit
from mapreduce.config import Mapper, MapReduce
from tests.support.browser import chromium, expect, playwright
from tests.support.dashboard import HOSTILE, Api, gated_job, made_up_job, made_up_master
from tests.support.programs import write

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield chromium(driver)


@pytest.fixture
def page(browser):
    """A test fails if a script does, or if the page wants what its policy forbids, such as another host."""
    faults = []
    with browser.new_context(has_touch=True) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Security Policy" in message.text and faults.append(message.text))
        yield page
    assert faults == []


@pytest.fixture
def master():
    with made_up_master() as master:
        yield master


def visit(page, master, path):
    with page.expect_response("**/*width=*"):
        page.goto(master.url(path))


def refresh(page):
    """Saves waiting for the page's timer."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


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
    expect(page.locator("main code")).to_have_text("mapreduce status")
    expect(page.locator("main")).to_be_visible()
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
    expect(page.locator(".bar")).to_have_count(1)
    bar, line = (page.locator(mark).bounding_box() for mark in (".bar rect", ".takeover path"))
    assert bar["x"] + 10 < line["x"] < bar["x"] + bar["width"]
    (tmp_path / "gate").touch()
    expect(page.locator(".heading .state")).to_have_text("succeeded")
    assert dict(job.wait(60)) == {"a": 1}
    assert Api(cluster).url == api.url

    page.get_by_role("link", name="Cluster").click()
    expect(page.locator("#members")).to_contain_text(f"pid {cluster.backups[0].pid}")
    expect(page.locator("#notice")).to_be_empty()
    cluster.backups[0].kill()
    expect(page.locator("#notice")).to_contain_text("No master answers")


def test_a_link_keeps_its_job_and_back_keeps_the_place(page, master):
    master.jobs = [made_up_job(f"n{number}") for number in range(40)]
    visit(page, master, "/jobs")
    link = page.locator("a[href='/jobs/n5']")
    link.focus()
    master.jobs.append(made_up_job("new"))
    master.jobs[5] = made_up_job("n5", "succeeded")  # It moves to the end of the list.
    refresh(page)
    expect(page.locator("tbody tr").last).to_contain_text("job n5")
    expect(link).to_be_focused()

    link.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("job n5")
    assert page.evaluate("scrollY") == 0 < place
    page.go_back()
    expect(link).to_be_focused()
    assert page.evaluate("scrollY") == place

    under = page.locator("a[href='/jobs/n20']")
    under.evaluate("link => scrollBy(0, link.getBoundingClientRect().top - 10)")
    under.focus()
    assert under.bounding_box()["y"] >= page.locator("header").bounding_box()["height"]


def test_output_follows_its_end_but_stays_put_while_it_is_read(page, master):
    def show(first, last):
        master.output = "".join(f"\x1b[1;32mline {number}\x1b[0m\n" for number in range(first, last + 1))
        refresh(page)

    show(0, 100)
    visit(page, master, "/jobs/j")
    output = page.locator(".tail")
    show(0, 200)
    expect(output).to_contain_text("line 199\nline 200")
    assert output.evaluate("box => box.scrollHeight - box.scrollTop - box.clientHeight") < 2

    output.evaluate("box => box.scrollTo(0, 50)")
    output.evaluate("box => getSelection().setBaseAndExtent(box.firstChild, 7, box.firstChild, 13)")
    master.jobs = [made_up_job(metrics=Metrics({"a section above it": 1}))]
    show(0, 300)
    expect(output).to_contain_text("line 300")
    master.jobs = [made_up_job(state="succeeded")]
    show(250, 400)
    expect(page.locator(".heading .state")).to_have_text("succeeded")
    assert output.evaluate("box => [box.scrollTop, getSelection().toString()]") == [50, "line 1"]

    output.evaluate("box => { getSelection().empty(); box.scrollTop = box.scrollHeight }")
    expect(output).to_contain_text("line 400")


def test_on_a_phone_all_is_in_view_and_a_bar_answers_to_touch_and_keys(page, master):
    gauges = {"memory_bytes": 8 << 30, "memory_free_bytes": 4 << 30}
    master.workers = (NodeView("w1", 1, "a-host-with-a-long-name.example", "10.0.0.1:40000", 2, 1, gauges),)
    first, second, third = master.jobs[0].attempts
    second.state, second.reason = "failed", "it ran out of memory"
    third.pairs, third.hot_keys = 1000, (HotKey("k" * 60, 900),)
    master.jobs = [made_up_job(attempts=(first, second, third), metrics=Metrics(profile={"f" * 90: 1.0}))]
    page.set_viewport_size({"width": 360, "height": 640})
    for path in "/", "/jobs/j":
        visit(page, master, path)
        edges = page.locator("td, .meter, .bar").evaluate_all(
            "all => all.map(each => each.getBoundingClientRect().right)"
        )
        assert len(edges) > 10 and max(edges) <= 360
    page.wait_for_function("() => document.querySelector('.timeline').getScreenCTM().a > 0.95")  # not shrunk

    page.locator(".bar.failed").tap()
    expect(page.locator("#readout")).to_have_text(
        "clean: map task 1 on w1: failed, 10.0 s\nit ran out of memory"
    )
    page.keyboard.press("ArrowRight")
    expect(page.locator("#readout")).to_contain_text("map task 2")
    page.get_by_role("button").focus()
    expect(page.locator("#readout")).to_be_empty()
    page.keyboard.press("Tab")
    expect(page.locator("#readout")).to_contain_text("map task 0")


def test_a_reload_shows_no_refusal_and_with_no_master_no_page_has_anothers_address(page, master):
    visit(page, master, "/jobs")
    held = []
    page.route("**/*width=*", lambda route: held.append(route), times=1)
    with page.expect_request("**/*width=*"):
        page.reload()
    expect(page.locator(".refusal")).to_be_hidden()
    assert "Unauthorized" not in page.title()
    refresh(page)
    expect(page.locator("table.jobs")).to_be_visible()

    master.answers = False
    page.get_by_role("link", name="job j").click()
    expect(page.locator("main")).to_have_text("This page opens once a master answers.")
    master.answers = True
    refresh(page)
    expect(page.locator("h1")).to_have_text("job j")


def test_a_stopped_straggler_has_the_legends_grey(page, master):
    slow = replace(master.jobs[0].attempts[0], state="dropped")
    rival = AttemptView("rival", "map", 0, "w2", slow.ended_at - 1, slow.ended_at, "finished")
    master.jobs = [made_up_job(attempts=(slow, rival))]
    visit(page, master, "/jobs/j")
    grey = page.locator(".key.dropped rect").evaluate("key => getComputedStyle(key).fill")
    expect(page.locator(".bar.straggler rect")).to_have_css("fill", grey)
