"""Between the arguments of `Run.search` and its queries."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL.Image import Image

from biaslens.core.arguments import StrPath
from biaslens.core.console import log
from biaslens.core.errors import BiaslensError
from biaslens.core.results import MAX_CAPTION_LENGTH, Audit, Slice
from biaslens.core.store import Contents
from biaslens.inputs.images.decoding import UnreadableImage, load_image
from biaslens.reports import findings, wording
from biaslens.search.queries import Example, Queries
from biaslens.seeing.judge import Judge
from biaslens.seeing.judges.choice import DEFAULT_JUDGE

Examples = StrPath | Image | Sequence[StrPath | Image]
Named = tuple[str, Example]


def listed(given: Examples | None) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple) else [given]


def examples(given: Examples | None, contents: Contents) -> list[Named]:
    """The examples, each with what a result may call it."""
    found: list[Named] = []
    for each in listed(given):
        if isinstance(each, int | float):
            raise BiaslensError(f"The example is the number {each}. Give an image, its file, or its name in the pool.")
        is_path = isinstance(each, str | os.PathLike)
        name = os.fspath(each) if is_path else "the given image"
        if name in contents.records.row_of and not Path(name).is_file():
            found.append((name, contents.records.row_of[name]))
            continue
        try:
            image, _ = load_image(Path(each) if is_path else each, None, contents.origin.pixel_ranges)
        except UnreadableImage as reason:
            raise BiaslensError(
                f"{name} cannot be read: {reason}. Give an image file, or a name in the pool."
            ) from reason
        found.append((Path(name).name, image))
    return [("the example", example) for _, example in found] if contents.audit.provenance.private else found


def by_examples(queries: Queries, like: list[Named], unlike: list[Named], label: str | None) -> list[Slice]:
    name = ", ".join(
        f"{word} {side[0][0]}" + f" and {len(side) - 1} more" * (len(side) > 1)
        for word, side in (("like", like), ("unlike", unlike))
        if side
    )
    return queries.by_example([e for _, e in like], [e for _, e in unlike], name[:MAX_CAPTION_LENGTH], label)


def by_text(queries: Queries, text: str, label: str | None, judge: Judge | None, audit: Audit) -> list[Slice]:
    """The text's matches. A first answer is logged while the judge looks, and stands if the default cannot be had."""
    first = queries.by_text(text, label)
    if judge is None:
        return first
    if first and not audit.provenance.private:
        log.info("First answer, before the judge has looked: %s", findings.answer(wording.Wording(audit), first[0]))
    try:
        return queries.by_text(text, label, judge)
    except BiaslensError as error:
        if judge.name != DEFAULT_JUDGE:
            raise
        log.warning("%s The answer rests on the encoder alone.", error)
        return first
