"""JSON as labelling tools and inference pipelines write it, as one flat record for each image."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any


def records_in(content: Any) -> list[dict[str, Any]] | None:
    """None if it has none of the known shapes."""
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
    """A record for each annotation, so that annotators who disagree are reported."""
    for task in tasks:
        for annotation in task["annotations"]:
            choices = [name for result in annotation["result"] for name in result.get("value", {}).get("choices", [])]
            if choices and not annotation.get("was_cancelled"):
                yield {**task["data"], "label": choices}


def flattened(records: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """An inner object becomes columns, under its own name too where two would clash. A list of them is numbered."""
    cells = [list(_cells(record)) for record in records]
    uses = Counter(name for _, name in {(outer, name) for own in cells for outer, name, _ in own})
    return [
        {name if uses[name] == 1 or name == outer else f"{outer}.{name}": cell for outer, name, cell in own}
        for own in cells
    ]


def _cells(record: Mapping[str, Any]) -> Iterator[tuple[str, str, Any]]:
    for outer, value in record.items():
        if isinstance(value, list) and value and all(isinstance(each, dict) for each in value):
            for rank, each in enumerate(value):
                yield from ((outer, f"{name}_{rank}", cell) for name, cell in each.items())
        else:
            yield from ((outer, *pair) for pair in (value if isinstance(value, dict) else {outer: value}).items())
