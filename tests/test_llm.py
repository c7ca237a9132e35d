"""The language-model planner, against a local server that follows the chat completions protocol."""

import json

import pytest
from chat_server import KEY, reply

import biaslens
from biaslens import BiaslensError


def trying(attribute):
    return reply(("test_hypothesis", {"attributes": [attribute], "direction": "low"}))


FINISH = reply(("finish", {"conclusion": "It is <b>the sea</b>, I am sure."}))


def test_the_planner_outlasts_faults_and_cannot_set_a_verdict(stage, server, caplog):
    server.script = [
        (429, {"error": {"message": "Slow down"}}),
        "silence",
        reply(("test_hypothesis", '{"attributes": ["se')),
        reply(("test_hypothesis", {"attributes": ["blur"], "direction": "low"}), finish="length"),
        trying("sea"),
        reply(("run_python", {"code": "print(1)"})),
        reply(("test_hypothesis", {"attributes": [], "direction": "sideways"})),
        trying("black and white"),
        FINISH,
    ]
    run = stage.scan("grayscale")
    found = run.investigate("disc", masks=stage.masks, llm=server.url, llm_timeout=1)
    assert [(each.name, each.verdict) for each in found.hypotheses] == [("grayscale", "confirmed"), ("sea", "refuted")]
    assert "sea" not in found.headline and "&lt;b&gt;the sea" in run.report()
    assert caplog.text.count("Pictures from the pool") == 1
    path, authorisation, last = server.requests[-1]
    assert (path, authorisation, last["model"]) == ("/v1/chat/completions", f"Bearer {KEY}", "m")
    assert [each["role"] for each in last["messages"]] == ["system", "user", *["assistant", "user"] * 2]
    result = json.loads(last["messages"][5]["content"][1]["text"])
    assert (result["tested"]["attributes"], result["predictiveness"]) == (["grayscale"], 1)
    assert last["messages"][1]["content"][2]["image_url"]["url"].startswith("data:image/jpeg;base64,")
    assert not any(KEY.encode() in file.read_bytes() for file in run.path.rglob("*") if file.is_file())


def test_finished_rounds_outlive_a_failed_endpoint(stage, server):
    server.script = [trying("sea"), (401, {"error": {"message": f"Incorrect key {KEY}"}}), trying("grayscale"), FINISH]
    run = stage.scan("grayscale")
    with pytest.raises(BiaslensError, match=r"Incorrect key \[key\].*rounds are kept"):
        run.investigate("disc", masks=stage.masks, llm=server.url)
    [kept] = biaslens.load(run.path).audit.investigations
    assert (kept.finished, len(kept.rounds)) == (False, 1)
    found = run.investigate("disc", masks=stage.masks, llm=server.url)
    assert (found.rounds[:1], found.hypotheses[0].name, server.script) == (kept.rounds, "grayscale", [])


def test_servers_that_stray_from_the_protocol(stage, server):
    as_an_object = trying("blur")
    call = as_an_object[1]["choices"][0]["message"]["tool_calls"][0]["function"]
    call["arguments"] = json.loads(call["arguments"])
    refusal = 422, {"detail": "max_completion_tokens: Extra inputs are not permitted"}
    server.script = [refusal, as_an_object, (200, {"error": {"message": "No credit left"}})]
    run = stage.scan("nothing")
    with pytest.raises(BiaslensError, match="No credit left"):
        run.investigate("disc", generator="photometric", llm=server.url)
    assert ["max_completion_tokens" in request for *_, request in server.requests] == [True, False, False]
    assert run.audit.investigations[0].rounds[0].trials[0].attributes == ["blur"]


@pytest.mark.parametrize("cap", [{"rounds": 2}, {"llm_tokens": 1500}])
def test_rounds_and_tokens_are_capped(cap, stage, server):
    server.script = [trying(name) for name in ("blur", "noise", "dark")]
    found = stage.scan("nothing").investigate("disc", generator="photometric", llm=server.url, **cap)
    assert (found.finished, len(found.rounds), len(server.requests)) == (True, 2, 2)


def test_a_private_run_takes_only_a_local_endpoint(pool):
    """It is refused before any client exists."""
    with pytest.raises(BiaslensError, match=r"private, and llm\.invalid is not this machine"):
        biaslens.scan(pool.images, **pool.given, private=True).investigate("cat", llm="https://llm.invalid/v1")
