"""The report, in Chromium."""

import shutil
import subprocess

import pytest
from playwright.sync_api import expect

from tests.simulation.studies import BORROWING, HOUR, simulate
from tests.support import browsing
from tests.support.manifests.written import quota

browser, page = browsing.browser, browsing.page

TEAMS = [f"team-with-a-long-name-{n}" for n in range(60)]


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Many quotas, a huge cluster, all four regimes, a warning and changed settings."""
    folder = tmp_path_factory.mktemp("report")
    room = {"cpu": 4, "memory": "2Pi"}
    tree = [quota("org", room, room, is_parent="true")]
    tree += [quota(name, {"cpu": 2, "memory": "1000Ti"}, room, parent="org") for name in "ab"]
    tree += [quota(name, 0, room, parent="org") for name in TEAMS]
    rows = [(*row, "500Ti", 1) for row in BORROWING]
    rows += [(name, name, (9 + n) * HOUR, 60, 0, "1Gi", 0) for n, name in enumerate(TEAMS)]
    flags = ("--report", folder / "r.html", "--propose", folder / "p.yaml", "--no-displace")
    flags += ("--usage-half-life", "168h")
    options = {"capacity": "cpu=4,memory=2Pi", "more_columns": "cpu,memory,<b>GPU"}
    simulate(folder, rows, *flags, quotas=tree, **options)
    return (folder / "r.html").as_uri()


def bottom_of(locator):
    box = locator.first.bounding_box()
    return box["y"] + box["height"]


@pytest.mark.parametrize(("width", "height"), [(1280, 720), (390, 844), (360, 800)])
def test_the_first_screen_says_what_changes_and_for_whom(page, large, width, height):
    page.set_viewport_size({"width": width, "height": height})
    page.goto(large)
    for text in (
        *("Worse off: 1, 1 by a minute or less.", "Worse off by a minute or less: a."),
        *("largest gain: b.", "Mean wait: from", "This run has 1 warning", "--quotas q.json"),
    ):
        assert bottom_of(page.get_by_text(text)) < height, text
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    rights = "[...document.querySelectorAll('td, th')].map(e => e.getBoundingClientRect().right)"
    assert max(page.evaluate(rights)) <= width


def test_the_report_carries_warnings_settings_parents_and_the_proposal(page, large):
    page.goto(large)
    assert "the column '<b>GPU'" in page.locator(".warnings").inner_text()
    assert "--no-displace" in page.locator(".given").inner_text()
    assert page.title().startswith("standard input under q.json")
    groups = page.locator("th[scope=rowgroup]").all_inner_texts()
    assert [text.split()[0] for text in (*groups[:2], groups[-1])] == ["org", "a", "b"]
    assert "its fixed quota owns 2 cpu" in groups[1]
    assert "mean delay from 0s to 30s" in groups[1]
    cpu = page.locator("section", has=page.get_by_role("heading", name="cpu", exact=True))
    assert cpu.get_by_role("row", name="a 2 1 4 2", exact=True).is_visible()
    dashes = "line => getComputedStyle(line).strokeDasharray"
    assert page.locator("polyline.proposed").first.evaluate(dashes) != "none"
    assert page.locator("polyline.elastic ~ polyline.proposed").count() == 5


def test_every_label_of_a_chart_is_whole(page, large):
    page.set_viewport_size({"width": 390, "height": 844})
    page.goto(large)
    assert page.get_by_role("img", name="memory (Ti)").is_visible()
    cut = """[...document.querySelectorAll('svg text')].filter(text => {
        const box = text.getBBox();
        return box.x < 0 || box.x + box.width > text.ownerSVGElement.viewBox.baseVal.width;
    }).map(text => text.textContent)"""
    assert page.evaluate(cut) == []


def test_charts_run_until_the_queue_drains(page, tmp_path):
    rows = [(f"p{n}", "a", 0, HOUR, 4) for n in range(8)]
    simulate(tmp_path, rows, "--report", tmp_path / "r.html", "--fixed", "none")
    page.goto((tmp_path / "r.html").as_uri())
    chart = page.get_by_role("img", name="Pods waiting")
    assert chart.locator("text").all_text_contents()[-1] == "8h"


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext, from poppler")
def test_in_print_every_row_is_there_and_titles_stay_with_their_charts(page, large):
    page.goto(large)
    text = subprocess.check_output(["pdftotext", "-layout", "-", "-"], input=page.pdf()).decode()
    assert all(f"{name} 1 pod" in " ".join(text.split()) for name in TEAMS)
    titles = page.locator("h2, h3, figcaption b").all_inner_texts()
    for sheet in filter(str.strip, text.split("\f")):
        last = " ".join(sheet.strip().splitlines()[-1].split())
        assert last not in titles
        assert "elastic fixed" not in last


def test_a_team_that_loses_much_is_explained_and_links_to_its_rows(page, tmp_path):
    simulate(tmp_path, BORROWING, "--report", tmp_path / "r.html", "--reclaim-delay", "10m")
    page.set_viewport_size({"width": 390, "height": 844})
    page.goto((tmp_path / "r.html").as_uri())
    named = page.locator(".verdict li", has_text="a is worse off: mean delay from 0s to 10m")
    named.get_by_role("link").click()
    expect(page.locator(":target")).to_be_in_viewport(ratio=0.99)
    expect(page.locator(":target")).to_contain_text("With elastic quotas, worse off: mean delay")
