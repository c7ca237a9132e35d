"""An audit's figures as one result in the `model-index` of a card's front matter."""

import json
import re
from typing import Any

import yaml

from biaslens.core.console import printable
from biaslens.core.errors import explained
from biaslens.core.results import Audit
from biaslens.reports import remarks
from biaslens.reports.wording import Wording

YAML_MARKERS = _START, _END = "# biaslens:start", "# biaslens:end"


def with_result(front: list[str], marked: tuple[int, int] | None, audit: Audit, ending: str, source: str) -> list[str]:
    """The front matter's lines with the result, as one line of JSON (which is YAML). `marked` is where one is now."""
    result = _json(_result(audit))
    if marked:
        front[marked[1] - 1] = re.sub(r"\{.*\}", lambda _: result, front[marked[1] - 1])
        return front
    opening = next(number for number, line in enumerate(front) if line.strip()) + 1
    # huggingface_hub writes "{}" for no metadata. An empty mapping or index has nothing to lose.
    text = re.sub(r"\A\{\}\s*\Z|(?m:^model-index: *(\[\])? *\r?\n(?![ -]))", "", "".join(front[opening:-1]))
    with explained(f"The metadata of {source} cannot take the results", "Mend it, or leave out --metadata."):
        at, lines = _insertion(text, _json(Wording(audit).model), result)
        text = text[:at] + ending.join(lines) + text[at:]
        yaml.safe_load(text)
    return [*front[:opening], text, front[-1]]


def _insertion(text: str, model: str, result: str) -> tuple[int, list[str]]:
    """Where in the YAML text to insert the result, and the lines to insert. The last starts the text that follows."""
    root = yaml.compose(text, yaml.SafeLoader)
    index = root and _value(root, "model-index")
    if index is None:
        return len(text), [_START, "model-index:", f"- name: {model}", "  results:", f"  - {result}", _END, ""]
    # Into the last entry, since huggingface_hub files all results under the last name.
    results = _value(index.value[-1], "results") if index.value else None
    if not isinstance(results, yaml.SequenceNode):
        raise ValueError("its model-index has no list of results")
    if results.flow_style:
        indent = " " * results.start_mark.column
        return results.start_mark.index + 1, ["", *(indent + line for line in (_START, f"{result},", _END, ""))]
    dash = len(text[: results.value[0].start_mark.index].rstrip().removesuffix("-"))
    at = max(text.rfind("\n", 0, dash), text.rfind("\r", 0, dash)) + 1
    return at, [*(" " * (dash - at) + line for line in (_START, f"- {result}", _END)), ""]


def _json(value: object) -> str:
    return printable(json.dumps(value, ensure_ascii=False))


def _value(mapping: yaml.Node, key: str) -> Any:
    return next((value for name, value in mapping.value if name.value == key), None)


def _result(audit: Audit) -> dict[str, Any]:
    words = Wording(audit)
    passed = len(words.discovered) + audit.suppressed_slices
    metrics: list[dict[str, Any]] = [{"type": "slice_count", "name": "Slices found by biaslens", "value": passed}]
    if (wrong := audit.error_rate) and wrong.ci and not words.multi_label:
        details: dict[str, Any] = {"images": wrong.count, "ci": [round(1 - end, 4) for end in reversed(wrong.ci)]}
        right = round(1 - wrong.value, 4)
        metrics.append({"type": "overall_accuracy", "name": "Overall accuracy", "value": right, "args": details})
    for found in audit.slices:
        for kind, title, value, ci in (
            ("confidence_gap", "Gap", found.gap, found.ci),
            ("accuracy", "Accuracy", found.accuracy, found.accuracy_ci),
        ):
            if value is not None and ci:
                name = f"{title} on {words.name(found)} ({words.label(found.label)})"
                details = {"images": found.size, "ci": [round(end, 4) for end in ci], "verdict": found.verdict}
                if found.size_ci:
                    details["images_ci"] = list(found.size_ci)
                if found.explained is not None:
                    details["unexplained"] = round(1 - found.explained, 4)
                details |= {"flags": tags} if (tags := remarks.tags(found)) else {}
                metrics.append(
                    {"type": kind, "name": name, "config": found.id, "value": round(value, 4), "args": details}
                )
    title = " ".join(filter(None, [audit.caveat, f"Audit pool of {audit.provenance.images} images"]))
    pool = {"type": f"pool-{audit.provenance.pool_hash[:12]}", "name": title}
    return {"task": {"type": "image-classification"}, "dataset": pool, "metrics": metrics}
