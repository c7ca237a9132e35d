"""JSON as labelling tools and inference pipelines write it, as one flat record for each image."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from biaslens.inputs.tables.titles import LABEL, key

_SAYS_WHOSE = re.compile("pred|output|result|infer|model|top|guess|truth", re.IGNORECASE)


def records_in(content: Any) -> list[dict[str, Any]] | None:
    """The records in parsed JSON, or None if it has none of the known shapes."""
    if isinstance(content, list) and all(isinstance(each, dict) for each in content):
        if content and all("data" in each and "annotations" in each for each in content):
            return list(_label_studio(content))
        return content
    if not isinstance(content, dict):
        return None
    if isinstance(content.get("samples"), list):  # a FiftyOne data set
        return records_in(content["samples"])
    names = dict(enumerate(content.get("classes") or []))
    by_image = content.get("labels", content)  # FiftyOne's classification export, or just that part of it

    def label(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(label, value))
        return label(value["label"]) if isinstance(value, dict) else names.get(value, value)

    if not isinstance(by_image, dict):
        return None
    return [
        {"file_name": name, **(value if isinstance(value, dict) and "label" not in value else {"label": label(value)})}
        for name, value in by_image.items()
        if value is not None
    ]


def _label_studio(tasks: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """A record for each annotation, so that annotators who disagree are reported, and a column for each control."""
    made = [(task, each["result"]) for task in tasks for each in task["annotations"] if not each.get("was_cancelled")]
    controls = dict.fromkeys(each.get("from_name") for _, results in made for each in results if _choices(each))
    for task, results in made:
        yield task["data"] | {
            "label" if len(controls) == 1 else control: [
                name for each in results if each.get("from_name") == control for name in _choices(each)
            ]
            for control in controls
        }


def _choices(result: dict[str, Any]) -> list[str]:
    value = result.get("value", {})
    return [*value.get("choices", []), *(path[-1] for path in value.get("taxonomy", []))]


def flattened(records: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """The records with each inner object as columns, and each list of objects as numbered columns.

    They keep the outer name where two would clash, and where it says whose they are: prediction.label is no label.
    """
    cells = [list(_cells(record)) for record in records]
    uses = Counter(name for _, name in {(outer, name) for own in cells for outer, name, _ in own})
    has_own_label = any(key(name) in LABEL for own in cells[:1] for outer, name, _ in own if name == outer)

    def title(outer: str, name: str) -> str:
        may_mislead = key(name) in (*LABEL, "name") and (has_own_label or _SAYS_WHOSE.search(outer))
        return f"{outer}.{name}" if name != outer and (uses[name] > 1 or may_mislead) else name

    return [{title(outer, name): cell for outer, name, cell in own} for own in cells]


def _cells(record: Mapping[str, Any]) -> Iterator[tuple[str, str, Any]]:
    for outer, value in record.items():
        if isinstance(value, dict) and isinstance(value.get("classifications"), list):  # FiftyOne's several labels
            yield outer, outer, [each["label"] for each in value["classifications"]]
        elif isinstance(value, list) and value and all(isinstance(each, dict) for each in value):
            for rank, each in enumerate(value):
                yield from ((outer, f"{name}_{rank}", cell) for name, cell in each.items())
        else:
            yield from ((outer, *pair) for pair in (value if isinstance(value, dict) else {outer: value}).items())
