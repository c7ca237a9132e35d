"""A planner that is a language model behind an OpenAI-compatible chat endpoint. It only makes structured calls."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

import msgspec

from biaslens.causes.investigate.parsing import ClaimParser
from biaslens.causes.investigate.planner import Plan
from biaslens.causes.investigate.screening import Screening
from biaslens.core.console import log
from biaslens.core.errors import BiaslensError
from biaslens.core.investigation import Claim, Round, Trial, level_of
from biaslens.models.endpoint import Endpoint, declared_tool, picture_parts, text_part
from biaslens.pipeline.thumbnails import thumbnail

_ATTEMPTS = 3
_MOST_CALLS = 4
_EXEMPLARS = 5
_LONGEST_TEXT = 2000
_UNFIT = "Choose a --llm-model that calls tools, and that reasons briefly."

_BRIEF = """You are auditing an image classifier. Find the visual attributes that its score for the class {label} \
depends on, although they should not matter.

Work in rounds. In each, say briefly what the evidence suggests, and call test_hypothesis up to {calls} times. A test \
adds the attributes to 10 images, beside 10 controls. Predictiveness is the share of the 20 on the predicted side of \
their median: 0.5 is chance. Scores are LOW, MODERATE or HIGH against the top exemplars. If a hypothesis predicts \
badly, split it, join it with another or replace it, going by the images that contradict it. When one holds, look for \
a second. Call finish when a round adds nothing. Verdicts come from a separate measurement, not from you.

These attributes can be added: {attributes}. Other words are tried if a generator can draw them."""


class _Test(msgspec.Struct):
    """Add attributes to images and score them, beside controls."""

    attributes: Annotated[list[str], msgspec.Meta(min_length=1, max_length=3)]
    direction: Annotated[Literal["low", "high"], msgspec.Meta(description="The score expected with the attributes.")]
    relation: Annotated[Literal["all", "any"], msgspec.Meta(description="All are needed, or any is enough.")] = "all"


class _Finish(msgspec.Struct):
    """End the investigation."""

    conclusion: str


_TOOLS: dict[str, Any] = {"test_hypothesis": _Test, "finish": _Finish}


class LanguageModelPlanner:
    """Plans by asking a model. The conversation is rebuilt from the log each round, so a stored run can resume."""

    def __init__(self, screening: Screening, parser: ClaimParser, leads: Sequence[Claim], endpoint: Endpoint) -> None:
        self._runner = screening.runner
        self._editable = screening.editable
        self._parser = parser
        self._leads = leads
        self._endpoint = endpoint
        self.name = f"language model {endpoint.model}"

    def plan(self, rounds: Sequence[Round]) -> Plan:
        tried = [trial.claim for each in rounds for trial in each.trials]
        plan = self._asked(self._conversation(rounds))
        claims = [claim for claim in self._leads if claim.source == "user"] + plan.claims
        claims = [claim for index, claim in enumerate(claims) if claim not in [*tried, *claims[:index]]]
        return replace(plan, claims=claims)

    def _asked(self, messages: list[dict[str, Any]]) -> Plan:
        tools = [declared_tool(name, kind) for name, kind in _TOOLS.items()]
        for _ in range(_ATTEMPTS):
            if (reply := self._endpoint.complete(messages, tools)) is None:
                log.warning("The token budget is spent, so the rounds end here. Raise --llm-tokens to go further.")
                return Plan("", [])
            try:
                if reply.cut_short or not reply.calls:
                    raise BiaslensError("it was cut short" if reply.cut_short else "it called no tool")
                calls = [_parsed(*call) for call in reply.calls[:_MOST_CALLS]]
                claims = [self._claim(call) for call in calls if isinstance(call, _Test)]
            except (BiaslensError, msgspec.DecodeError) as error:
                problem = str(error)
                complaint = f"Your last reply could not be used: {problem}. Answer briefly, with valid tool calls."
                messages = [*messages, {"role": "user", "content": complaint}]
                continue
            last_words = [call.conclusion for call in calls if isinstance(call, _Finish) and not claims]
            return Plan(self._endpoint.scrubbed(" ".join([reply.text, *last_words])).strip()[:_LONGEST_TEXT], claims)
        raise self._endpoint.failure(f"{_ATTEMPTS} replies in a row could not be used ({problem})", _UNFIT)

    def _claim(self, call: _Test) -> Claim:
        attributes = self._parser.attributes(call.attributes)
        return self._runner.claim(attributes, 1 if call.direction == "high" else -1, "llm", call.relation)

    def _conversation(self, rounds: Sequence[Round]) -> list[dict[str, Any]]:
        runner, sources = self._runner, self._runner.maker.sources
        names = ", ".join(each.name for each in self._editable)
        brief = _BRIEF.format(label=json.dumps(runner.label), calls=_MOST_CALLS, attributes=names)
        hints = "; ".join(f"{each.name} scores {each.direction} (from the {each.source})" for each in self._leads)
        opening = [text_part(f"Leads: {hints or 'none'}. The class's highest- and lowest-scoring images follow.")]
        for row in [*runner.ranked[:_EXEMPLARS], *runner.ranked[-_EXEMPLARS:]]:
            score = float(sources.records.confidence[row])
            opening += picture_parts(f"{score:.2f} {level_of(score, runner.top_score)}", thumbnail(sources.image(row)))
        messages: list[dict[str, Any]] = [{"role": "system", "content": brief}, {"role": "user", "content": opening}]
        # Earlier calls are reported in words: some servers refuse a replayed call without their id or signature.
        for each in rounds:
            results = [text_part(f"Results of round {each.number}:"), *(text_part(_result(t)) for t in each.trials)]
            if each is rounds[-1]:
                results += [part for trial in each.trials for part in self._surprises(trial)]
            messages.append({"role": "assistant", "content": each.analysis or "I called test_hypothesis."})
            messages.append({"role": "user", "content": results})
        return messages

    def _surprises(self, trial: Trial) -> list[dict[str, Any]]:
        """The image on each side that fits the prediction least."""
        parts = []
        for expected, worst in (("high", min), ("low", max)):
            shot = worst((s for s in trial.shots if s.expected == expected), key=lambda s: s.score, default=None)
            if shot and (data := self._runner.pictures.get(shot.picture)):
                parts += picture_parts(
                    f"{shot.prompt}: expected {expected}, scored {shot.score:.2f} {shot.level}", data
                )
        return parts


def _parsed(name: str, arguments: str) -> _Test | _Finish:
    if name not in _TOOLS:
        raise BiaslensError("it called a tool that does not exist")
    return msgspec.json.decode(arguments, type=_TOOLS[name])


def _result(trial: Trial) -> str:
    result: dict[str, Any] = {
        "tested": _Test(trial.attributes, trial.direction, trial.relation),
        "analysis": trial.analysis,
    }
    if trial.predictiveness and trial.effect:
        result |= {"predictiveness": trial.predictiveness.value, "mean_change": round(trial.effect.value, 2)}
        for side in ("high", "low"):
            result[f"expected_{side}"] = [f"{s.score:.2f} {s.level}" for s in trial.shots if s.expected == side]
    return msgspec.json.encode(result).decode()
