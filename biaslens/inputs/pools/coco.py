"""COCO annotations as a table of labels."""

import json
from collections import Counter, defaultdict
from pathlib import Path

from biaslens.core.console import log
from biaslens.core.errors import explained
from biaslens.inputs.tables.formats import MAX_TABLE_BYTES, records_frame
from biaslens.inputs.tables.table import Table
from biaslens.inputs.text import read_text


def is_coco(path: Path) -> bool:
    """Whether this is a JSON file under one of the names that COCO files go by."""
    named = any(word in path.name.lower() for word in ("coco", "instances", "annotations"))
    return named and path.suffix.lower() == ".json"


def coco_table(path: Path, *, every_label: bool) -> Table:
    """A row for each image, with `every_label`; or else with the one that covers most of it, if it has any."""
    with explained(f"{path} is not in COCO's format", 'It needs "images", "annotations" and "categories".'):
        content = json.loads(read_text(path, MAX_TABLE_BYTES))
        if isinstance(content, list):
            return Table.read(path, "the label table")
        categories = {category["id"]: category["name"] for category in content["categories"]}
        areas: dict[object, Counter[str]] = defaultdict(Counter)
        for annotation in content["annotations"]:
            *_, width, height = annotation.get("bbox") or (1, 1)
            category = categories[annotation["category_id"]]
            areas[annotation["image_id"]][category] += annotation.get("area") or width * height
        records = []
        for number, image in enumerate(content["images"], 1):
            if (found := areas[image["id"]]) or every_label:
                label = sorted(found) if every_label else max(sorted(found), key=found.__getitem__)
                records.append((number, {"file_name": image["file_name"], "label": label}))
    if not every_label and (mixed := sum(len(found) > 1 for found in areas.values())):
        log.warning(
            "%d images of %s show several categories. Each gets the largest, or all with --multi-label.", mixed, path
        )
    return Table(str(path), records_frame(records))
