import shutil
import threading
from http.client import HTTPConnection

import pytest
from pools import write_pool

import biaslens
from biaslens.app.web.server import PAGE_SIZE, SearchServer
from biaslens.core import store
from biaslens.embeddings.bank import load_bank
from biaslens.embeddings.encoders import DEFAULT_ENCODER, open_encoder
from biaslens.inputs.pools.run_images import RunImages
from biaslens.search.queries import Queries

LABEL = "<img src=x onerror=alert(1)>"


class Phrasebook:
    """Knows only the bank's captions, and so needs no model."""

    name = DEFAULT_ENCODER
    fingerprint = "phrasebook"
    bank = load_bank(open_encoder(DEFAULT_ENCODER))

    def embed_texts(self, texts):
        prompts = [caption.prompt for caption in self.bank.captions]
        return self.bank.vectors[[prompts.index(text) if text in prompts else 0 for text in texts]]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    pool = write_pool(tmp_path_factory.mktemp("pool"), classes=(LABEL, "dog"), size=90)
    run = biaslens.scan(pool.images, **pool.given, out=pool.images.parent / "run")
    contents = store.read(run.path)
    queries = Queries(contents, Phrasebook())
    with SearchServer(contents, RunImages.find(contents.records, pool.images), queries, 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server, run, pool
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking", "--disable-quic"]
        )


def get(server, path, host=None):
    connection = HTTPConnection("127.0.0.1", server.server_port)
    connection.request("GET", path, headers={"Host": host} if host else {})
    response = connection.getresponse()
    return response.status, response.read()


def test_the_server_gives_only_the_pools_images_and_only_to_its_own_host(served):
    server, _, _ = served
    assert server.server_address[0] == "127.0.0.1"
    assert get(server, "/image/0")[1].startswith(b"\xff\xd8")
    assert get(server, "/", "example.test")[0] == 403
    assert {get(server, path)[0] for path in ("/image/180", "/image/-1", "/image/../audit.json", "/audit.json")} == {
        404
    }
    assert get(server, "/api/search?text=")[0] == 400


@pytest.mark.parametrize("width", [360, 1200])
def test_the_report_opens_offline_and_fits_the_screen(served, browser, width):
    _, run, _ = served
    page = browser.new_page(viewport={"width": width, "height": 800})
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((run.path / "report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0 && image.alt != '')") == [True] * 36
    assert LABEL in page.inner_text("header")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.wait_for_url("**#s1")


def test_the_search_page_searches_pages_and_finds_more_alike(served, browser):
    from playwright.sync_api import expect

    server, _, _ = served
    page = browser.new_page(viewport={"width": 360, "height": 800})
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(server.url)
    page.get_by_label("Describe the images").fill("a dark photo")
    expect(page.locator("#answer")).to_contain_text("on 60 images")
    page.get_by_role("button", name="See all 30 images").click()
    expect(page.locator("#answer")).to_contain_text(f"In class {LABEL}")
    expect(page.locator("#matches img")).to_have_count(PAGE_SIZE)
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#matches img")).to_have_count(30 - PAGE_SIZE)
    page.get_by_role("button", name="More like").first.click()
    expect(page.locator("#answer")).to_contain_text(f"like {LABEL}/")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert errors == []
