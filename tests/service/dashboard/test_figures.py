"""What the page says about a small cluster, on a desk, on a phone and on paper."""

import re
import time

import pytest
from playwright.sync_api import expect

from quotagate.api.pools.profile import ROOT_MAX
from quotagate.engine.model.objects import Flavor, Node, Pod, QuotaSpec, Stage
from quotagate.engine.model.policy import Policy
from quotagate.engine.model.selectors import CORDON
from quotagate.engine.model.terms import Terms
from quotagate.policies.model import Balance, Budget, Ruling, Span
from quotagate.service.shadow.runtimes import Difference
from quotagate.status.evictions import Evicted
from tests.service.dashboard.server import current_state, serving
from tests.support import browsing
from tests.support.browsing import quota_row

browser, page = browsing.browser, browsing.page

GPU = "nvidia.com/gpu"


def add_pods(engine, name, count, quota, size, node=None, **fields):
    stage, now = Stage.RUNNING if node else Stage.GATED, time.time()
    for uid in (f"{name}-{number}" for number in range(count)):
        pod = Pod(uid, "ml", uid, size, size, stage, node, quota, created=now, since=now, **fields)
        engine.set_pod(pod, now)


def lab(policy):
    """Vision borrows 4 of the 6 GPUs that speech leaves idle, and a pool has 24 of 64 cores."""
    state, pool = current_state(policy), {"cpu": 24_000}
    engine = state.engine
    state.nodes.set(Node("gpus", {"cpu": 40_000, GPU: 12}))
    state.nodes.set(Node("spot", pool, taints=(CORDON,)))
    engine.set_quota(QuotaSpec("research", {GPU: 12}, {GPU: 12}, is_parent=True))
    for team in ("speech", "vision"):
        engine.set_quota(QuotaSpec(team, {GPU: 6}, {GPU: 12}, "research", namespace="platform"))
    unlimited = {"cpu": ROOT_MAX * 1000}
    engine.set_quota(QuotaSpec("spot", pool, unlimited, tree="spot", pool_capacity=pool))
    add_pods(engine, "nightly", 20, "spot", {"cpu": 1000}, "spot")
    add_pods(engine, "train", 10, "vision", {GPU: 1, "cpu": 600}, "gpus")
    return state


@pytest.fixture(scope="module")
def url():
    state = lab(Policy())
    engine = state.engine
    add_pods(engine, "tune", 3, "vision", {GPU: 3}, owner="Job/tune")
    for number in range(30):
        add_pods(engine, f"sweep{number}", 1, "vision", {GPU: 4}, owner=f"Job/sweep{number}")
    with serving(state) as url:
        yield url


def test_it_shows_loans_jobs_and_the_totals_of_the_whole_cluster(page, url):
    page.goto(url)
    expect(quota_row(page, "vision").locator(".reading")).to_contain_text("borrows 4")
    speech = quota_row(page, "speech")
    expect(speech.locator(".reading")).to_contain_text("lends 4")
    expect(speech.locator("i.lent")).to_have_attribute("style", re.compile(r"width: 33\.3"))
    expect(speech.locator("i.idle")).to_have_attribute("style", "width: 50%;")
    expect(page.locator("#overview")).to_contain_text("26of 64 used38 free; cordoned nodes have 24")
    expect(quota_row(page, "spot")).to_contain_text("no max")
    job = page.locator("#waiting li").filter(has_text="Job ml/tune")
    expect(job).to_contain_text(f"vision · 3 pods · 9 {GPU}")
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("#problem")).to_contain_text(re.compile(r"Paused.* are \d+s old"))
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("#problem")).to_be_hidden()


def test_a_quota_has_a_link_and_its_details_are_in_view_on_a_phone(page, url):
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto(url)
    page.get_by_role("searchbox").fill("s")
    quota_row(page, "speech").click()
    details = page.locator("#details")
    expect(details).to_be_in_viewport(ratio=0.99)
    page.reload()
    expect(details).to_be_in_viewport(ratio=0.99)
    expect(details).to_contain_text(f"Lends 4 {GPU}: vision borrows 4.")
    expect(page.get_by_role("searchbox")).to_have_value("s")
    expect(page.locator("#waiting")).to_contain_text("No waiting job")
    details.get_by_role("link", name="vision").click()
    expect(page).to_have_url(f"{url}#quota=vision")
    expect(page.locator("#waiting li")).to_have_count(31)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.go_back()
    expect(page.locator("#details-title")).to_have_text("speech")
    page.goto(f"{url}#quota=gone")
    expect(details).to_contain_text("No quota has this name")


def test_in_print_no_row_is_cut_off(page, url):
    page.emulate_media(media="print", color_scheme="dark")
    page.goto(url)
    expect(page.locator("#waiting li")).to_have_count(31)
    hidden = "lists => lists.map((list) => list.scrollHeight - list.clientHeight)"
    assert page.locator("#tree, #waiting").evaluate_all(hidden) == [0, 0]
    expect(page.locator("#tree-title")).to_have_css("color", "rgb(25, 33, 46)")


def test_a_month_of_usage_has_whole_hours_and_its_period(page, url):
    days = [
        {"day": f"2026-11-{day:02}", "unknown_seconds": 0, "hours": {GPU: [548.1, 10]}}
        for day in range(1, 31)
    ]
    page.route("**/api/usage*", lambda route: route.fulfill(json={"until": 1, "days": days}))
    page.goto(url)
    expect(page.locator("#usage-note")).to_contain_text(
        "16,443 guaranteed and 300 borrowed hours from 2026-11-01 to 2026-11-30"
    )


def shadow_report(**parts):
    runtimes = {"compared": 0, "differing": 0, "differences": []}
    return lambda: (
        {"totals": {}, "totals_by_quota": {}, "findings": [], "runtimes": runtimes} | parts
    )


def test_a_shadow_says_would_once_the_reclaim_delay_is_over(page):
    state = lab(Policy(reclaim_delay=0))
    add_pods(state.engine, "asr", 1, "speech", {GPU: 3})
    assert any(list(state.engine.decide(time.time())))
    with serving(state, "shadow", shadow_report()) as url:
        page.goto(url)
        expect(page.locator("#waiting")).to_contain_text("It would wait for")
        expect(page.locator("#runtimes")).to_be_hidden()
        page.goto("about:blank")


def test_a_shadows_totals_and_differences_are_those_of_the_selected_quota(page):
    differences = [Difference(name, GPU, 4, 8) for name in ("vision", "spot")]
    report = shadow_report(
        totals={"gate": 7},
        totals_by_quota={"vision": {"gate": 2}, "speech": {"gate": 1}, "spot": {"gate": 4}},
        runtimes={"compared": 4, "differing": 2, "differences": differences},
    )
    with serving(lab(Policy()), "shadow", report) as url:
        page.goto(url)
        expect(page.locator("#shadow-totals")).to_have_text("gate 7")
        quota_row(page, "research").click()
        expect(page.locator("#shadow-totals")).to_have_text("gate 3")
        expect(page.locator("#differences li")).to_contain_text(["quotagate 4 · Koordinator 8"])
        page.goto("about:blank")


def test_each_eviction_names_the_job_and_the_quota_that_it_was_for(page):
    def lost(pod, job, quota):
        for_whom = {"for_pod": f"ml/{job}-0", "for_workload": f"Job ml/{job}", "for_quota": quota}
        now = int(time.time())
        return Evicted(now, pod, "vision", "Reclaimed", "", workload="Job ml/train", **for_whom)

    evicted = [lost("ml/a", "asr", "speech"), lost("ml/b", "etl", "spot")]
    with serving(lab(Policy()), evicted=[*evicted, lost("ml/c", "asr", "speech")]) as url:
        page.goto(url)
        rows = page.locator("#evictions li")
        expect(rows).to_contain_text(
            ["2 pods · <1m ago · for Job ml/asr of speech", "1 pod · <1m ago · for Job ml/etl"]
        )
        quota_row(page, "speech").click()
        expect(rows).to_have_count(1)
        expect(rows).to_contain_text("for Job ml/asr")
        page.goto("about:blank")


def test_a_node_that_is_not_ready_adds_nothing_to_its_flavor(page):
    state = lab(Policy())
    state.nodes.set(Node("down", {GPU: 8}, labels={"model": "h100"}, usable=False))
    state.engine.set_flavor(Flavor("h100", GPU, (("model", "h100"),)))
    with serving(state) as url:
        page.goto(url)
        expect(page.locator("#overview")).to_contain_text("h100 flavor0of 0 used0 free")
        page.goto("about:blank")


def test_a_teams_panel_has_the_budget_of_its_parent(page):
    state = lab(Policy())
    budget = Budget("month", {GPU: 1000 * 3600})
    balance = Balance(budget, Span(0, state.time + 86_400), {GPU: 850 * 3600})
    state.rulings = {"research": Ruling(balance=balance)}
    with serving(state) as url:
        page.goto(f"{url}#quota=speech")
        expect(page.locator("#details")).to_contain_text("Policy of research, above it")
        expect(page.locator("#details")).to_contain_text("150 hours left")
        page.goto("about:blank")


def test_on_a_phone_the_first_screen_has_the_waiting_job_that_is_searched_for(page, url):
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto(url)
    expect(page.locator("#waiting li").first).to_be_in_viewport(ratio=0.99)
    page.get_by_role("searchbox").fill("job/tune")
    expect(page.locator("#waiting li")).to_have_count(1)
    expect(page.locator("#waiting li")).to_contain_text("Job ml/tune")
    expect(page.locator("#waiting li")).to_be_in_viewport(ratio=0.99)


def test_it_shows_flavors_budgets_and_start_times(page):
    state, now = lab(Policy(hold_after=0)), time.time()
    engine = state.engine
    state.nodes.set(Node("gpus", {"cpu": 40_000, GPU: 12}, labels={"model": "h100"}))
    engine.set_flavor(Flavor("h100", GPU, (("model", "h100"),)))
    engine.set_terms("vision", Terms(max_run_time=3600))
    for name in ("first", "second"):
        add_pods(engine, name, 1, "vision", {GPU: 12}, owner=f"Job/{name}")
    list(engine.decide(now + 1))
    budget = Budget("month", {GPU: 1000 * 3600})
    balance = Balance(budget, Span(0, now + 86_400), {GPU: 850 * 3600})
    state.rulings = {"vision": Ruling(balance=balance)}
    with serving(state) as url:
        page.goto(f"{url}#quota=vision")
        expect(quota_row(page, "vision")).to_contain_text("85% of budget")
        expect(quota_row(page, "vision")).to_contain_text("h100 flavor")
        expect(page.locator("#overview")).to_contain_text("h100 flavor10of 12 used")
        expect(page.locator("#details")).to_contain_text("850 of its 1,000 hours")
        first = page.locator("#waiting li").filter(has_text="Job ml/first")
        expect(first.locator(".note")).to_contain_text(
            re.compile(r"starts by 2\d{3}-.* \d\d:\d\d:\d\d UTC")
        )
        page.goto("about:blank")
