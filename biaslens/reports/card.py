"""Splice the findings into a model card. Only the marked lines are ever changed."""

import json
import re
from collections.abc import Callable, Container
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from markdown_it import MarkdownIt

from biaslens.core.console import log, printable
from biaslens.core.errors import BiaslensError, explained
from biaslens.core.investigation import Hypothesis
from biaslens.core.outputs import Kind, Writer, starting_with
from biaslens.core.results import Audit, Cause, Review, Slice
from biaslens.core.review import has_inherited_name
from biaslens.core.store import Contents
from biaslens.reports.markdown import card_block
from biaslens.reports.outline import card_findings
from biaslens.reports.slice_sheet import SHEET, slice_sheet
from biaslens.reports.wording import WITHHELD, Wording

HEADING = "## Bias, Risks, and Limitations"
MARKERS = "<!-- biaslens:start -->", "<!-- biaslens:end -->"
RATIONALE_MARKERS = "<!-- biaslens-rationales:start -->", "<!-- biaslens-rationales:end -->"
YAML_MARKERS = "# biaslens:start", "# biaslens:end"

_BOM = "\ufeff"


def _is_card(path: Path) -> bool:
    is_markdown = path.suffix.lower() in (".md", ".markdown", ".mdx") or path.name.lower() in ("readme", "readme.txt")
    return is_markdown or starting_with(r".*?<!-- biaslens(-rationales)?:start -->")(path)


CARD = Kind("a model card in Markdown", _is_card)


def rewritten(path: Path, change: Callable[[str], str]) -> tuple[Path, Kind, bytes]:
    """A card as a `Writer` takes it. The file may be missing. Bytes that are not UTF-8 pass through unchanged."""
    with explained(f"{path} cannot be read", "Give the card's file, such as README.md."):
        before = path.read_bytes() if path.is_file() else b""
    return path, CARD, change(before.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def write_card(writer: Writer, path: Path, contents: Contents, *, metadata: bool, pictures: bool) -> None:
    writer.check(path, CARD)
    audit = contents.audit
    if pictures and audit.provenance.private:
        raise BiaslensError("This run is private, so it has no pictures to publish. Leave out --pictures.")
    sheet = slice_sheet(contents, pictured_slices(audit)) if pictures else None
    if pictures and not sheet:
        log.warning("No picture sheet was written: the card has no slice whose pictures may be shown.")
    name = f"{path.stem}.slices.jpg" if sheet else None
    card = rewritten(path, lambda text: updated_card(text, audit, metadata=metadata, source=str(path), sheet=name))
    writer.write(*([(path.with_name(name), SHEET, sheet)] if sheet and name else []), card)


def updated_card(text: str, audit: Audit, *, metadata: bool, source: str, sheet: str | None = None) -> str:
    audit = _for_publication(audit)
    return with_block(text, card_block(audit, sheet), MARKERS, source, audit if metadata else None)


def pictured_slices(audit: Audit) -> list[Slice]:
    """Those on the card, but for any whose name is withheld, which its pictures would give away."""
    told = card_findings(Wording(_for_publication(audit)))
    return [found for found in told if found.names != [WITHHELD]]


def _for_publication(audit: Audit) -> Audit:
    """A demographic name, or one in a model's own words, stays off a card until a reviewer has accepted it."""
    dismissed = audit.dismissed_slices
    waiting = [each for each in audit.slices if each.review is None or has_inherited_name(each)] + dismissed
    waiting = [
        each for each in waiting if each.category == "demographic" or each.named_by in ("captioner", "language model")
    ]
    ids = {each.id for each in waiting}
    names = {name for each in waiting for name in each.names}
    names |= {name for cause in audit.causes if ids & set(cause.slice_ids) for name in cause.attributes}
    harmless = {each.id for each in audit.slices + dismissed if each.category not in ("demographic", None)}

    def withheld(review: Review) -> Review:
        return (
            review if review.slice_id in harmless or review.decision == "accepted" else replace(review, name=WITHHELD)
        )

    def unnamed(found: Slice) -> Slice:
        return replace(found, names=[WITHHELD], category=None, columns=[])

    def without_words(cause: Cause) -> Cause:
        return replace(cause, attributes=[cause.part or WITHHELD], detail=None)

    def mentions(claim: Hypothesis) -> bool:
        return bool(names & set(claim.attributes) or (ids and claim.source == "slice" and claim.pairs))

    return replace(
        audit,
        # Why a slice is untested is the auditor's business, and can speak of the people in it.
        slices=[replace(unnamed(each) if each.id in ids else each, untested_because=None) for each in audit.slices],
        also_in_training=[],  # a card names no file
        causes=[cause if ids.isdisjoint(cause.slice_ids) else without_words(cause) for cause in audit.causes],
        attributes=[
            replace(each, value=f"#{number}") if each.is_group else each  # it may be a patient's id
            for number, each in enumerate(audit.attributes, 1)
        ],
        reviews=list(map(withheld, audit.reviews)),
        investigations=[
            each
            for each in audit.investigations
            if not any(mentions(c) for c in each.hypotheses if c.pairs or c.source == "user")
        ],
    )


def with_block(text: str, block: str, markers: tuple[str, str], source: str, metrics: Audit | None = None) -> str:
    if "\0" in text:
        raise BiaslensError(f"{source} is not UTF-8 text, which a model card must be. Save it as UTF-8.")
    bom = _BOM if text.startswith(_BOM) else ""
    lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text.removeprefix(_BOM))
    ending = (re.findall(r"\r\n|\r|\n", text) or ["\n"])[0]
    front, body = _split_front_matter(lines)
    if front and not front[-1].endswith(("\r", "\n")):
        front[-1] += ending
    body = _with_block(body, [line + ending for line in block.split("\n")], markers, ending, source)
    if metrics:
        front = _with_metrics(front or [f"---{ending}"] * 2, metrics, ending, source)
    return bom + "".join(front + body)


def _split_front_matter(lines: list[str]) -> tuple[list[str], list[str]]:
    rules = [number for number, line in enumerate(lines) if line.rstrip() == "---"]
    end = rules[1] + 1 if len(rules) > 1 and not "".join(lines[: rules[0]]).strip() else 0
    return lines[:end], lines[end:]


def _marked(
    lines: list[str], markers: tuple[str, str], source: str, code: Container[int] = ()
) -> tuple[int, int] | None:
    """The line numbers of the two markers, if there are any."""
    found = [
        (number, line.strip()) for number, line in enumerate(lines) if line.strip() in markers and number not in code
    ]
    if found and tuple(marker for _, marker in found) != markers:
        raise BiaslensError(
            f'{source} has unbalanced markers. It needs one "{markers[0]}" and then one "{markers[1]}", or neither. '
            "Mend or remove them; the card was not changed."
        )
    return (found[0][0], found[1][0]) if found else None


def _with_block(lines: list[str], block: list[str], markers: tuple[str, str], ending: str, source: str) -> list[str]:
    # A heading appended to the text shows whether its end lies inside a code fence or comment that was left open.
    tokens = MarkdownIt().parse("".join(lines) + "\n\n# end")
    blocks = [(index, token, token.map) for index, token in enumerate(tokens) if token.map]
    code = {line for _, token, span in blocks if token.type in ("fence", "code_block") for line in range(*span)}
    if marks := _marked(lines, markers, source, code):
        return [*lines[: marks[0] + 1], *block, *lines[marks[1] :]]
    headings = {
        span[0]: [word for word in re.findall("[a-z]+", tokens[index + 1].content.lower()) if word != "and"]
        for index, token, span in blocks
        if token.type == "heading_open" and token.level == 0
    }
    ours = next((line for line, words in headings.items() if words == ["bias", "risks", "limitations"]), None)
    at = min([len(lines), *(line for line in headings if ours is not None and line > ours)])
    if at == len(lines) and max(headings, default=-1) < len(lines):
        raise BiaslensError(f"{source} ends inside a code fence or comment, which would hide the findings. Close it.")
    before = lines[:at]
    inserted = []
    if before and not before[-1].endswith(("\r", "\n")):
        inserted.append(ending)
    if before and before[-1].strip():
        inserted.append(ending)
    if ours is None:
        inserted += [HEADING + ending, ending]
    inserted += [markers[0] + ending, *block, markers[1] + ending]
    if at < len(lines):
        inserted.append(ending)
    return [*before, *inserted, *lines[at:]]


def _with_metrics(front: list[str], audit: Audit, ending: str, source: str) -> list[str]:
    """One result, as a line of JSON (which is YAML), among the results of the card's `model-index`."""
    result = printable(json.dumps(_result(audit), ensure_ascii=False))
    if span := _marked(front, YAML_MARKERS, source):
        front[span[1] - 1] = re.sub(r"\{.*\}", lambda _: result, front[span[1] - 1])
        return front
    opening = next(number for number, line in enumerate(front) if line.strip()) + 1
    # huggingface_hub writes "{}" for no metadata. An empty mapping or index has nothing to lose.
    text = re.sub(r"\A\{\}\s*\Z|(?m:^model-index: *(\[\])? *\r?\n(?![ -]))", "", "".join(front[opening:-1]))
    remedy = "Mend it, or leave out --metadata."
    with explained(f"The metadata of {source} cannot take the results", remedy):
        root = yaml.compose(text, yaml.SafeLoader)
        index = root and _value(root, "model-index")
        if index is None:
            name = printable(json.dumps(Wording(audit).model, ensure_ascii=False))
            at = len(text)
            inserted = [
                YAML_MARKERS[0],
                "model-index:",
                f"- name: {name}",
                "  results:",
                f"  - {result}",
                YAML_MARKERS[1],
                "",
            ]
        else:
            # Into the last entry, since huggingface_hub files all results under the last name.
            results = _value(index.value[-1], "results") if index.value else None
            if not isinstance(results, yaml.SequenceNode):
                raise ValueError("its model-index has no list of results")
            at = results.start_mark.index
            indent = " " * results.start_mark.column
            if results.flow_style:
                at = at + 1
                inserted = ["", *(indent + line for line in (YAML_MARKERS[0], f"{result},", YAML_MARKERS[1], ""))]
            else:
                at = len(text[: results.value[0].start_mark.index].rstrip().removesuffix("-"))
                indent = " " * (at - max(text.rfind("\n", 0, at), text.rfind("\r", 0, at)) - 1)
                at = at - len(indent)
                inserted = [*(indent + line for line in (YAML_MARKERS[0], f"- {result}", YAML_MARKERS[1])), ""]
        text = text[:at] + ending.join(inserted) + text[at:]
        yaml.safe_load(text)
    return [*front[:opening], text, front[-1]]


def _value(mapping: yaml.Node, key: str) -> Any:
    return next((value for name, value in mapping.value if name.value == key), None)


def _result(audit: Audit) -> dict[str, Any]:
    words = Wording(audit)
    passed = len(words.discovered) + audit.suppressed_slices
    metrics: list[dict[str, Any]] = [{"type": "slice_count", "name": "Slices found by biaslens", "value": passed}]
    if (wrong := audit.error_rate) and wrong.ci and not words.multi_label:
        details: dict[str, Any] = {"images": wrong.count, "ci": [round(1 - end, 4) for end in reversed(wrong.ci)]}
        metrics.append(
            {
                "type": "overall_accuracy",
                "name": "Overall accuracy",
                "value": round(1 - wrong.value, 4),
                "args": details,
            }
        )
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
                details |= {"flags": tags} if (tags := words.tags(found)) else {}
                metrics.append(
                    {"type": kind, "name": name, "config": found.id, "value": round(value, 4), "args": details}
                )
    pool = {
        "type": f"pool-{audit.provenance.pool_hash[:12]}",
        "name": f"Audit pool of {audit.provenance.images} images",
    }
    if audit.caveat:
        pool["name"] = f"{audit.caveat} {pool['name']}"
    return {"task": {"type": "image-classification"}, "dataset": pool, "metrics": metrics}
