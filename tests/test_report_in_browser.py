"""The HTML reports, as a browser draws them."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect
from pools import write_pool

import biaslens

LABEL = "<img src=x onerror=alert(1)>"


@pytest.fixture
def with_causes(tmp_path):
    run = biaslens.load(shutil.copytree(Path(__file__).with_name("runs") / "format-1", tmp_path / "old"))
    run.report()
    return (run.path / "report.html").as_uri()


def test_the_report_opens_offline_and_fits_the_screen(tmp_path, page, with_causes):
    pool = write_pool(tmp_path, classes=(LABEL, "dog"), size=90)
    run = biaslens.scan(pool.images, **pool.given, out=tmp_path / "run")
    requests = []

    def note(request):
        requests.append(request.url)

    page.on("request", note)
    page.goto((run.path / "report.html").as_uri())
    page.remove_listener("request", note)
    assert {url for url in requests if not url.startswith("data:")} <= {page.url}
    shown = page.evaluate("[...document.images].map(image => image.naturalWidth > 0 && image.alt != '')")
    assert len(shown) >= 36 and all(shown)
    assert LABEL in page.inner_text("header")
    for address in (page.url, with_causes):
        page.goto(address)
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        for width in (360, 768, 850, 1200):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_verdict_leads_to_its_pairs_which_open_together_and_keep_the_focus(page, with_causes):
    page.goto(with_causes)
    page.locator("#causes table a", has_text="confirmed").first.click()
    card = page.locator(".card:target")
    expect(card).to_be_in_viewport()
    expect(page.get_by_role("link", name="Summary")).to_be_in_viewport()
    opener = card.get_by_role("button", name="Enlarge the pair").first
    opener.focus()
    page.keyboard.press("Enter")
    large = page.locator(":popover-open")
    assert [each.bounding_box()["width"] > 500 for each in large.locator("img").all()] == [True, True]
    close = large.get_by_role("button", name="Close")
    expect(close).to_be_focused()
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.matches('body, :popover-open *')")
    close.click()
    expect(large).to_have_count(0)
    expect(opener).to_be_in_viewport()
