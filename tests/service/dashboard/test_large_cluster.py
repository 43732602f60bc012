"""The page against an engine that is filled by hand, with more than a sandbox takes in quickly."""

import pytest
from playwright.sync_api import expect

from quotagate.engine.model.objects import Node, Pod, QuotaSpec
from tests.service.dashboard.server import current_state, serving
from tests.support import browsing
from tests.support.browsing import quota_row

browser, page = browsing.browser, browsing.page

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'


@pytest.fixture(scope="module")
def url():
    state, one = current_state(), {"cpu": 1000}
    engine = state.engine
    engine.set_node(Node("node", one))
    engine.set_quota(QuotaSpec("company", one, one, is_parent=True))
    engine.set_quota(QuotaSpec(MARKUP, max={MARKUP: 1}, fault=MARKUP))
    engine.set_pod(Pod("odd", "ns", MARKUP, one, one, quota=MARKUP), 0)
    engine.set_quota(QuotaSpec("zz", max=one, parent="company"))
    for number in range(9_999):
        name = f"team-{number:04}" if number < 9_900 else f"the-jazz-{number}"
        engine.set_quota(QuotaSpec(name, max=one, parent="company"))
        if number < 70:
            engine.set_pod(Pod(name, "ns", f"job-{number}", one, one, quota=name, veto="no"), 0)
    with serving(state) as url:
        yield url


def test_ten_thousand_quotas_are_opened_paged_and_searched_by_keyboard(page, url):
    page.goto(url)
    company, keys = quota_row(page, "company"), page.keyboard
    expect(company).to_contain_text("10,000 below")
    expect(company).to_contain_text("70 pods waiting")
    page.locator("#theme").focus()
    keys.press("Tab")
    expect(company).to_be_focused()
    keys.press("ArrowRight")
    expect(page.get_by_role("treeitem")).to_have_count(2 + 50 + 1)
    for key in ("End", "ArrowUp", "Enter"):
        keys.press(key)
    expect(quota_row(page, "team-0050")).to_be_visible()
    expect(page.locator(":focus")).to_contain_text("Next page (showing 51\N{EN DASH}100 of 10,000)")
    for key in ("Home", "ArrowDown", "Enter"):
        keys.press(key)
    expect(quota_row(page, "team-0000")).to_be_focused()
    expect(quota_row(page, "team-0000")).to_be_in_viewport()
    keys.press("ArrowLeft")
    keys.press("ArrowLeft")
    expect(company).to_have_attribute("aria-expanded", "false")
    keys.type("/TEAM-9876")
    expect(page.get_by_role("treeitem")).to_have_count(1)
    expect(quota_row(page, "team-9876")).to_contain_text("company /")


def test_waiting_pods_are_paged_and_searched(page, url):
    page.goto(url)
    rows = page.locator("#waiting li")
    expect(rows).to_have_count(50)
    page.get_by_role("button", name="Next page").click()
    expect(rows).to_have_count(21)
    page.get_by_role("searchbox").fill("job-42")
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text("team-0042")


def test_names_and_messages_stay_text_and_fit_a_narrow_window(page, url):
    page.set_viewport_size({"width": 320, "height": 600})
    page.goto(url)
    expect(page.locator("#tree .name").last).to_have_text(MARKUP)
    expect(page.locator("#waiting li").first).to_contain_text(f"cannot be used: {MARKUP}")
    expect(page.locator("main img")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_the_theme_follows_the_system_until_one_is_chosen(page, url):
    light, dark = "rgb(243, 245, 249)", "rgb(14, 18, 24)"
    page.emulate_media(color_scheme="dark")
    page.goto(url)
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.get_by_role("button", name="Theme: auto").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", light)


def test_the_routes_only_read_and_refuse_a_bad_offset(page, url):
    assert page.request.post(f"{url}dashboard/api/quotas").status == 405
    assert page.request.get(f"{url}dashboard/api/quotas?offset=-1").status == 400
    assert page.request.get(f"{url}dashboard/api/quotas?parent=gone").json()["rows"] == []


def test_a_search_has_the_exact_name_first_and_enter_or_down_reaches_it(page, url):
    page.goto(url)
    for key in ("Enter", "ArrowDown"):
        page.get_by_role("searchbox").fill("zz")
        page.keyboard.press(key)
        expect(page.get_by_role("treeitem").first).to_be_focused()
        expect(page.locator(":focus .name")).to_have_text("zz")


def test_a_search_for_a_parent_finds_what_waits_below_it(page, url):
    page.goto(f"{url}#search=compan")
    expect(page.locator("#waiting-range")).to_contain_text("of 70")


def test_a_link_shows_the_row_of_a_quota_that_is_far_down_its_parents_list(page, url):
    page.goto(f"{url}#quota=team-4740")
    expect(quota_row(page, "team-4740")).to_be_in_viewport(ratio=0.99)
    expect(page.locator("#details")).to_be_in_viewport()


def test_closing_a_quotas_details_gives_the_focus_to_its_row(page, url):
    page.goto(f"{url}#quota=team-0003")
    expect(quota_row(page, "team-0003")).to_be_visible()
    page.get_by_role("button", name="Close").press("Enter")
    expect(page.locator("#details")).to_be_hidden()
    expect(quota_row(page, "team-0003")).to_be_focused()
