"""The page that `serve` opens: its server's guards and answers, and the page itself in a browser."""

import asyncio
import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from pools import write_pool

import biaslens
from biaslens import BiaslensError
from biaslens.app.options.commands import ServeOptions
from biaslens.app.web.guards import MAX_BODY_BYTES, TOKEN_HEADER
from biaslens.app.web.server import PageServer
from biaslens.embeddings.encoders import DEFAULT_ENCODER

LABEL = "<img src=x onerror=alert(1)>"
PHONE = {"width": 360, "height": 740}
DISMISSAL = json.dumps({"id": "s1", "reason": "a known limit", "dismiss": True})


class FixedQueries:
    """Gives each kind of answer that a search can, made from the planted slice, and so needs no encoder."""

    def __init__(self, planted):
        self.planted = planted

    def by_text(self, text, label, judge=None):
        untested = dict.fromkeys(("direction", "gap", "ci", "p_value"))
        answers = {
            "at night": [self._matches(text, 22, judged=48) if judge else self._matches(text, 26)],
            "an animal": [self._matches(text, 30, no_gap_because="whole class", **untested)],
            "a collar": [self._matches(text, 1, no_gap_because="too few", **untested)],
        }
        return answers.get(text, []) if label in (None, self.planted.label) else []

    def by_example(self, like, unlike, name, label):
        return [self._matches(name, 12, label=None), self._matches(name, 12)]

    def _matches(self, name, size, **changes):
        members = self.planted.members[:size]
        changes |= {"members": members, "size": size, "by_class": {self.planted.label: size}}
        return replace(self.planted, id="q1", source="query", names=[name], **changes)


@cache
def scan_once(folder):
    pool = write_pool(folder, classes=(LABEL, "dog"), size=90)
    return pool, biaslens.scan(pool.images, **pool.given, out=folder / "run").path


@pytest.fixture
def scanned(tmp_path_factory):
    """Two classes of 90 images. The slice s1 is the 30 dark ones of the first, which are all taken for dogs."""
    return scan_once(tmp_path_factory.getbasetemp() / "page")


@pytest.fixture
def run(scanned, tmp_path):
    return biaslens.load(shutil.copytree(scanned[1], tmp_path / "run"))


@pytest.fixture
def serve():
    with ExitStack() as servers:

        def start(run, pool=None, real_search=False, judge="none"):
            backend = run._backend(ServeOptions(pool=pool, judge=judge))
            if not real_search:
                backend = replace(backend, queries=lambda: FixedQueries(run.slices[0]))
            return servers.enter_context(PageServer(backend, 0))

        yield start


def request(server, path, body=None, headers=None, prefix=None):
    path = (f"/{server.secret}" if prefix is None else prefix) + path
    connection = HTTPConnection("127.0.0.1", server.port)
    connection.request("GET" if body is None else "POST", path, body, headers or {})
    response = connection.getresponse()
    content = response.read()
    return response.status, json.loads(content) if response.headers.get_content_subtype() == "json" else content


def api(server, route, **parameters):
    status, answer = request(server, f"/api/{route}?{urlencode(parameters)}")
    assert status == 200, answer
    return answer


def own_headers(server):
    origin = f"http://127.0.0.1:{server.port}"
    return {"Origin": origin, TOKEN_HEADER: server.token, "Content-Type": "application/json"}


def address(page):
    return dict(parse_qsl(urlsplit(page.url).query))


def decide(page, verb, reason, name=None):
    page.get_by_role("button", name=f"{verb}…").click()
    if name:
        page.get_by_label("Name", exact=True).fill(name)
    page.get_by_label("Reason").fill(reason)
    page.keyboard.press("Enter")


def search(page, text):
    page.get_by_label("Describe the images").fill(text)
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text(text)


def come_back(page):
    """As on a return from another window, when the page asks about the run without waiting for its timer."""
    page.evaluate("dispatchEvent(new Event('focus'))")


def test_the_server_gives_only_the_pools_images_and_only_to_its_own_host(run, serve):
    server = serve(run)
    assert server.host == "127.0.0.1"
    assert request(server, "/image/0")[1].startswith(b"\xff\xd8")
    assert request(server, "/", headers={"Host": "example.test"})[0] == 403
    outside = "/image/180", "/image/-1", "/image/../audit.json", "/audit.json", "/static/../server.py", "/stored/../x"
    assert {request(server, path)[0] for path in outside} == {404}


def test_only_the_printed_address_opens_the_page(run, serve):
    server, other = serve(run), serve(run)
    assert request(server, "", prefix=urlsplit(server.url).path)[0] == 200
    for prefix in ("", f"/{other.secret}", f"/{server.secret[:-1]}", "/%C3%A9"):
        for path in ("/", "/image/0", "/api/run", "/static/main.js"):
            status, answer = request(server, path, prefix=prefix)
            assert status == 403 and server.secret not in answer["error"]
        assert request(server, "/api/review", DISMISSAL, own_headers(server), prefix)[0] == 403
    assert biaslens.load(run.path).audit.reviews == []


def test_only_the_page_itself_can_write(run, serve):
    server = serve(run)
    own = own_headers(server)
    before = (run.path / "audit.json").read_bytes()
    attempts = {
        "another origin": (own | {"Origin": "http://example.test"}, 403),
        "another port": (own | {"Origin": "http://127.0.0.1:1"}, 403),
        "another name for loopback": (own | {"Origin": "http://example.test", "Host": "example.test"}, 403),
        "no origin": ({name: value for name, value in own.items() if name != "Origin"}, 403),
        "a wrong token": (own | {TOKEN_HEADER: "é"}, 403),
        "a form": ({"Origin": own["Origin"], "Content-Type": "application/x-www-form-urlencoded"}, 403),
        "plain text": (own | {"Content-Type": "text/plain"}, 415),
        "no length": (own | {"Transfer-Encoding": "chunked"}, 411),
        "too long": (own | {"Content-Length": str(MAX_BODY_BYTES + 1)}, 413),
    }
    for route in ("/api/review", "/api/keep"):
        statuses = {name: request(server, route, DISMISSAL, headers)[0] for name, (headers, _) in attempts.items()}
        assert statuses == {name: status for name, (_, status) in attempts.items()}
        assert request(server, f"{route}?id=s1&reason=x&dismiss=true", headers=own)[0] == 405
    assert [request(server, "/api/run", DISMISSAL, headers)[0] for headers in ({}, own)] == [403, 404]
    assert (run.path / "audit.json").read_bytes() == before
    assert request(server, "/api/review", DISMISSAL, own) == (200, {"id": "s1"})
    assert [found.id for found in biaslens.load(run.path).audit.dismissed_slices] == ["s1"]


def test_answers_and_refusals_carry_the_safety_headers(run, serve):
    server = serve(run)
    for path in ("/", *(f"/{server.secret}/{each}" for each in ("", "static/main.js", "image/0", "nothing"))):
        connection = HTTPConnection("127.0.0.1", server.port)
        connection.request("GET", path)
        headers = connection.getresponse().headers
        assert "default-src 'none'" in headers.get("Content-Security-Policy", ""), path
        assert (headers["Cross-Origin-Resource-Policy"], headers["Cache-Control"]) == ("same-origin", "no-store")


def test_the_server_runs_beside_an_event_loop_and_frees_its_port(run):
    async def notebook_cell(port):
        with PageServer(run._backend(ServeOptions(judge="none")), port) as server:
            assert api(server, "run")["name"] == "run"
        return server.port

    with ThreadPoolExecutor() as thread:  # the browser's driver may have a loop in this one
        port = thread.submit(asyncio.run, notebook_cell(0)).result()
        assert thread.submit(asyncio.run, notebook_cell(port)).result() == port


def test_a_bad_request_gets_its_cause(run, serve):
    server = serve(run)
    reads = {
        "slice?id=s9": (404, 'no slice "s9"'),
        "images?label=bird": (404, 'no class "bird"'),
        "images?order=oldest": (400, 'Use one of "lowest"'),
        "image?id=180": (404, 'no image number "180"'),
        "search?like=first": (404, 'no image number "first"'),
    }
    for path, (status, cause) in reads.items():
        answer = request(server, f"/api/{path}")
        assert answer[0] == status and cause in answer[1]["error"]
    writes = [
        ("review", "{", "not valid"),
        ("review", '{"id": "s1", "accept": true, "reason": " "}', "reason"),
        ("keep", '{"query": {"text": "a tiger"}, "reason": "x"}', "nothing to keep"),
        ("keep", '{"query": {"text": "an animal"}, "reason": "x"}', "whole class"),
    ]
    for route, body, cause in writes:
        answer = request(server, f"/api/{route}", body, own_headers(server))
        assert answer[0] == 400 and cause in answer[1]["error"]
    assert biaslens.load(run.path).audit.reviews == []


def test_each_filters_count_is_what_choosing_it_shows(run, serve, scanned):
    pool, _ = scanned
    server = serve(run)
    for chosen in ({}, {"outcome": "wrong"}, {"label": LABEL}):
        for name, options in api(server, "images", **chosen)["filters"].items():
            for option in options:
                assert api(server, "images", **chosen | {name: option["value"]})["total"] == option["count"]
    errors = [each for page in (0, 1) for each in api(server, "errors", page=page)["members"]]
    assert {each["name"] for each in errors} == pool.truth
    assert [each["confidence"] for each in errors] == pytest.approx(np.sort(pool.confidence)[:30])


def test_the_classes_of_a_search_count_what_searching_them_gives(run, serve):
    server = serve(run, real_search=True)
    whole = api(server, "search", text="a dark photo")
    assert whole["total"] == 60
    assert [each["figures"][:20] for each in whole["by_class"]] == ["30 images: a gap of "] * 2
    assert [(each["value"], each["count"]) for each in whole["classes"]["options"]] == [(LABEL, 30), ("dog", 30)]
    dogs = api(server, "search", text="a dark photo", label="dog")
    assert (dogs["total"], dogs["classes"]["options"]) == (30, whole["classes"]["options"])
    assert "does not clearly differ" in dogs["summary"]


def test_a_replaced_run_is_named_and_not_written_to(run, serve, scanned):
    server = serve(run)
    shutil.copytree(Path(__file__).with_name("runs") / "format-1", run.path, dirs_exist_ok=True)
    assert "replaced by another scan" in api(server, "run")["problems"][0]
    assert request(server, "/api/review", DISMISSAL, own_headers(server))[0] == 400
    assert api(server, "slice", id="s1")["total"] == 30


def test_a_private_run_is_not_served(run, serve):
    provenance = replace(run.audit.provenance, min_group=10)
    private = biaslens.Run(replace(run._contents, audit=replace(run.audit, provenance=provenance)))
    with pytest.raises(BiaslensError, match=r"private.*report\.html"):
        private.serve(port=serve(run).port)  # it is taken, so a fault here cannot hang the tests


def test_filters_and_pages_survive_reload_and_back(run, serve, page):
    page.goto(serve(run).url)
    page.get_by_role("link", name="Classes").click()
    page.get_by_role("link", name=LABEL).click()
    expect(page.locator("#count")).to_have_text("90 of 180 images")
    page.get_by_label("Outcome").select_option(label="Wrong (30)")
    expect(page.locator("#count")).to_have_text("30 of 180 images")
    page.get_by_role("link", name="Next").click()
    page.reload()
    expect(page.locator(".tile")).to_contain_text(["taken for dog"] * 6)
    expect(page.get_by_label("Outcome")).to_have_value("wrong")
    assert address(page) == {"view": "images", "label": LABEL, "outcome": "wrong", "page": "1"}
    page.go_back()
    expect(page.locator(".tile")).to_have_count(24)
    page.go_back()
    expect(page.locator("#count")).to_have_text("90 of 180 images")
    expect(page.get_by_label("Outcome")).to_have_value("")


def test_an_image_opens_large_and_the_keys_step_across_pages(run, serve, page, scanned):
    pool, _ = scanned
    members = run.slices[0].members
    own = pool.confidence[pool.names.index(members[23])]
    page.goto(f"{serve(run).url}?view=slice&id=s1")
    page.locator("#gallery .tile").nth(23).click()
    viewer = page.get_by_role("dialog", name=members[23])
    expect(viewer.locator("ol li")).to_have_text([f"dog{1 - own:.2f}", f"{LABEL} (label){own:.2f}"])
    expect(viewer.get_by_role("link", name="s1")).to_be_visible()
    expect(viewer.locator("img")).to_have_js_property("naturalWidth", 32)
    for _ in range(3):
        page.keyboard.press("ArrowRight")
    expect(page.locator("#viewer-name")).to_have_text(members[26])
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#viewer-name")).to_have_text(members[25])
    page.reload()
    expect(page.locator("#viewer-place")).to_have_text("26 of 30")
    page.keyboard.press("Escape")
    expect(page.locator("#gallery .tile").nth(1)).to_be_focused()
    assert address(page) == {"view": "slice", "id": "s1", "page": "1"}


def test_a_slice_is_renamed_dismissed_and_accepted(run, serve, page):
    page.goto(f"{serve(run).url}?view=slice&id=s1")
    decide(page, "Rename", "looked at them", name=f"{LABEL} at dusk")
    expect(page.locator("h1")).to_have_text(f"s1 {LABEL} at dusk")
    decide(page, "Dismiss", "out of scope")
    expect(page.locator(".tag")).to_have_text(["dismissed"])
    page.get_by_role("link", name="Slices", exact=True).click()
    expect(page.locator(".card")).to_have_count(0)
    page.get_by_role("link", name="Dismissed 1").click()
    page.get_by_role("link", name="at dusk").click()
    decide(page, "Accept", "it matters after all")
    expect(page.locator(".tag")).to_have_text(["accepted"])
    assert [(each.decision, each.reason) for each in biaslens.load(run.path).audit.reviews] == [
        ("renamed", "looked at them"),
        ("dismissed", "out of scope"),
        ("accepted", "it matters after all"),
    ]


def test_a_review_made_elsewhere_appears_without_a_reload(run, serve, page, cli):
    page.goto(serve(run).url)
    expect(page.locator(".card")).to_have_count(1)
    assert cli("review", run.path, "s1", "--rename", "unlit", "--reason", "looked at them")[0] == 0
    come_back(page)
    expect(page.locator(".card h2")).to_have_text("s1 unlit")


def test_a_query_is_kept_once_and_marked_as_uncorrected(run, serve, page):
    page.goto(serve(run).url)
    search(page, "at night")
    decide(page, "Keep as a slice", "we deploy at night", name="night shots")
    expect(page.locator("h1")).to_have_text("s2 night shots")
    expect(page.locator(".tag").first).to_have_text("not corrected for the search")
    assert biaslens.load(run.path).slices[1].members == run.slices[0].members[:26]
    page.go_back()
    expect(page.get_by_label("Describe the images")).to_have_value("at night")
    decide(page, "Keep as a slice", "again")
    expect(page.locator("#decision-error")).to_contain_text("already kept, as s2")
    expect(page.get_by_label("Reason")).to_have_value("again")


def test_the_judges_answer_replaces_the_first_and_is_the_one_that_is_kept(run, serve, page):
    page.goto(serve(run, judge=None).url)
    search(page, "at night")
    expect(page.locator("#judging")).to_contain_text("The judge looked at 48 images")
    expect(page.locator("#summary")).to_contain_text("22 images")
    decide(page, "Keep as a slice", "night shifts")
    expect(page.locator("h1")).to_contain_text("s2 at night")
    assert biaslens.load(run.path).slices[-1].size == 22


def test_a_search_shows_no_gap_where_there_is_none_and_finds_more_alike(run, serve, page):
    page.goto(serve(run).url)
    for text, shown in {"a tiger": 0, "an animal": 24, "a collar": 1}.items():
        search(page, text)
        expect(page.locator(".tile")).to_have_count(shown)
        assert not re.search("Gap|p, not corrected|Keep as", page.inner_text("main"))
        assert ("Nothing here matches" in page.inner_text("#summary")) == (not shown)
    page.locator(".tile").click()
    page.get_by_role("link", name="More like this").click()
    expect(page.locator("h1")).to_contain_text(f"like {run.slices[0].members[0]}", ignore_case=True)
    expect(page.locator(".tile")).to_have_count(12)
    expect(page.locator(".option")).to_contain_text(f"{LABEL}12 images: a gap of -0.")
    page.get_by_label("Search in").select_option(LABEL)
    assert address(page) == {
        "view": "search",
        "like": str(run._contents.records.row_of[run.slices[0].members[0]]),
        "label": LABEL,
    }


def test_moved_images_give_a_message_that_goes_when_they_are_back(run, serve, page, scanned, tmp_path):
    images = shutil.copytree(scanned[0].images, tmp_path / "images")
    server = serve(run, images)
    images.rename(tmp_path / "moved")
    page.goto(server.url)
    expect(page.locator("#problems")).to_contain_text("Give the folder that holds the scanned images now")
    expect(page.locator(".strip img[src^='stored/']")).to_have_count(8)
    (tmp_path / "moved").rename(images)
    come_back(page)
    expect(page.locator(".strip img[src^='image/']")).to_have_count(8)
    expect(page.locator("#problems")).to_be_empty()


def test_a_run_of_format_1_shows_its_causes_and_stored_pictures(serve, page, tmp_path):
    run = biaslens.load(shutil.copytree(Path(__file__).with_name("runs") / "format-1", tmp_path / "old"))
    page.goto(f"{serve(run).url}?view=slice&id=s1")
    expect(page.locator("#problems")).to_contain_text("no longer in")
    expect(page.locator("#causes .card").first).to_contain_text(run.causes[0].verdict)
    page.locator(".tile").first.click()
    expect(page.locator("#viewer img")).to_have_js_property("naturalWidth", 32)
    expect(page.locator("#viewer")).to_contain_text("This run does not hold them")


def test_a_run_without_labels_or_images_shows_names_under_their_predictions(serve, page, scanned):
    pool, _ = scanned
    page.goto(f"{serve(biaslens.scan(scores=pool.scores, embeddings=pool.embeddings)).url}?view=images")
    expect(page.get_by_label("Predicted class")).to_contain_text("dog (120)")
    expect(page.locator(".tile .absent")).to_have_count(24)
    expect(page.get_by_role("link", name="Errors")).to_be_hidden()
    expect(page.locator("#problems")).to_be_empty()


def test_a_multi_label_run_is_searched_in_one_class_at_a_time(serve, page, scanned):
    pool, _ = scanned
    truth = np.c_[np.arange(180) % 2 == 0, np.arange(180) < 90]
    scores = np.random.default_rng(0).random(truth.shape)
    given = {"embeddings": pool.vectors, "encoder": DEFAULT_ENCODER, "classes": ["car", "dog"]}
    server = serve(biaslens.scan(labels=truth, scores=scores, **given, trust_scores=True), real_search=True)
    assert api(server, "errors", label="not car")["total"] == np.sum(~truth[:, 0] & (scores[:, 0] >= 0.5))
    page.goto(f"{server.url}?view=search&like=0")
    choice = page.get_by_label("Search in")
    expect(choice.locator("option")).to_have_text(["car (30)", "dog (30)", "not car (30)", "not dog (30)"])
    expect(choice).to_have_value("car")
    expect(page.locator("#count")).to_have_text("30 images")
    page.locator(".tile").first.click()
    expect(page.locator("#viewer ul li")).to_contain_text(["dog"])


def test_the_page_opens_with_the_worst_class_and_its_report_leads_back(run, serve, page):
    page.goto(serve(run).url)
    expect(page.locator("h1")).to_contain_text(f"Worst: {LABEL}, wrong on 30 of 90")
    page.locator("#worst a").click()
    expect(page.locator(".matrix td:not(:empty)")).to_have_text(["60", "30", "0", "90"])
    expect(page.locator(".holders")).to_have_text(["in s1"] * 24)
    page.get_by_role("link", name="Report").click()
    page.get_by_role("link", name="Browse and search").click()
    expect(page.locator("#worst")).to_be_visible()


def test_back_returns_to_a_search_that_was_only_typed(run, serve, page):
    page.goto(serve(run).url)
    for text in ("at night", "a collar"):
        page.get_by_label("Describe the images").fill(text)
        expect(page.locator("h1")).to_contain_text(text)
    page.go_back()
    expect(page.locator("h1")).to_contain_text("at night")


def test_a_class_without_matches_points_to_those_that_have_them(run, serve):
    server = serve(run)
    assert api(server, "search", text="at night", label="dog")["summary"].endswith(f"have matches: {LABEL}.")
    assert "try other words" in api(server, "search", text="a tiger", label="dog")["summary"]


def test_matches_are_corrected_blind_to_the_scores_and_kept_with_their_query(run, serve, page):
    """The query has 26 of the 30 dark images."""
    server = serve(run)
    page.goto(server.url)
    search(page, "at night")
    page.get_by_role("link", name="Correct the members").click()
    expect(page.locator("#count")).to_have_text("26 images in the group")
    added, dropped = (page.locator(f"#{side} .tile").first.get_attribute("title") for side in ("outside", "inside"))
    assert added in run.slices[0].members[26:]
    page.get_by_role("button", name=f"In: {added}").click()
    expect(page.locator("#marked .tile")).to_have_count(1)
    page.get_by_role("button", name=f"Out: {dropped}").click()
    expect(page.locator("#marked .tile")).to_have_count(2)
    page.locator(".tile").first.click()
    expect(page.locator("#viewer img")).to_be_visible()
    assert not re.search(r"0\.\d\d|taken for|Gap", page.inner_text("body"))
    assert not re.search("confidence|predicted|right", json.dumps(api(server, "mark", id="s1")))
    page.keyboard.press("Escape")
    page.get_by_role("link", name="Done").click()
    expect(page.locator(".figures dt").first).to_have_text("Gap in confidence")
    decide(page, "Keep as a slice", "checked by eye", name="dusk")
    expect(page.locator("h1")).to_have_text("s2 dusk")
    kept = biaslens.load(run.path).slices[-1]
    assert added in kept.members and dropped not in kept.members
    assert (kept.correction.query, kept.correction.inside, kept.correction.outside) == ("at night", [added], [dropped])
    assert "Adjusted p" not in page.inner_text("main")


@pytest.mark.parametrize("kind", ["multi-label", "unlabelled", "sampled"])
def test_every_kind_of_run_is_browsed_and_corrected(serve, page, scanned, kind):
    pool, _ = scanned
    truth = np.c_[np.array(pool.labels) == LABEL, np.arange(180) % 2 == 0]
    scores = np.c_[np.where(truth[:, 0], pool.confidence, 1 - pool.confidence), 0.1 + 0.8 * truth[:, 1]]
    sure = np.where(truth[:, 0], 0.5 + pool.confidence / 2, 0.1)
    unlabelled = pd.DataFrame({"file_name": pool.names, "cat": sure, "dog": 1 - sure})
    given = {
        "multi-label": {"labels": truth, "scores": scores, "classes": ["cat", "car"], "embeddings": pool.vectors},
        "unlabelled": {"scores": unlabelled, "embeddings": pool.embeddings},
        "sampled": {"pool": pool.images, "sample": 120, **pool.given},
    }
    run = biaslens.scan(**given[kind])
    url = serve(run, real_search=True).url
    for view in ("", "view=classes", "view=images", *["view=errors"] * (kind != "unlabelled"), "view=slice&id=s1"):
        page.goto(f"{url}?{view}")
        expect(page.locator(".card, .tile").first).to_be_visible()
    page.get_by_role("link", name="Correct the members").click()
    page.get_by_role("button", name="These are all on the right side").click()
    expect(page.locator("#marked .tile")).to_have_count(24)
    page.get_by_role("link", name="Done").click()
    expect(page.locator("#judging")).to_contain_text("(12 in, 12 out)")
    decide(page, "Keep as a slice", "checked by eye")
    expect(page.locator(".tag").first).to_have_text("marked by hand")
    assert run.slices[-1].gap == pytest.approx(run.slices[0].gap, abs=0.05)


def test_every_view_fits_a_phone_in_dark_mode(run, serve, page):
    url = serve(run).url
    page.set_viewport_size(PHONE)
    views = (
        "",
        "view=classes",
        "view=errors",
        "view=search&like=0",
        "view=slice&id=s9",
        "view=mark&id=s1",
        "view=slice&id=s1&image=0",
    )
    for view in views:
        page.goto(f"{url}?{view}")
        page.locator("h1").wait_for()
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], view
    expect(page.get_by_role("button", name="Close")).to_be_in_viewport(ratio=1)
    if page.context.browser.browser_type.name == "firefox":
        return
    page.emulate_media(color_scheme="dark")
    colours = page.evaluate("[getComputedStyle(document.body).backgroundColor, getComputedStyle(document.body).color]")
    ground, ink = (max(map(int, re.findall(r"\d+", colour))) for colour in colours)
    page.emulate_media(color_scheme="light")
    assert ground < 50 and ink > 200
