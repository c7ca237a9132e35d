"""Splice the findings into a model card. Only the marked lines are ever changed."""

import re
from collections.abc import Callable, Container
from pathlib import Path

from markdown_it import MarkdownIt

from biaslens.core.console import log
from biaslens.core.errors import BiaslensError, explained
from biaslens.core.outputs import Kind, Writer, starting_with
from biaslens.core.results import Audit, Slice
from biaslens.core.store import Contents
from biaslens.reports.card_metadata import YAML_MARKERS, with_result
from biaslens.reports.markdown import card_block
from biaslens.reports.outline import card_findings
from biaslens.reports.readers import for_publication
from biaslens.reports.slice_sheet import SHEET, slice_sheet
from biaslens.reports.wording import WITHHELD, Wording

HEADING = "## Bias, Risks, and Limitations"
MARKERS = "<!-- biaslens:start -->", "<!-- biaslens:end -->"
RATIONALE_MARKERS = "<!-- biaslens-rationales:start -->", "<!-- biaslens-rationales:end -->"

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
    audit = for_publication(audit)
    return with_block(text, card_block(audit, sheet), MARKERS, source, audit if metadata else None)


def pictured_slices(audit: Audit) -> list[Slice]:
    """The slices on the card, but for any whose name is withheld, which its pictures would give away."""
    told = card_findings(Wording(for_publication(audit)))
    return [found for found in told if found.names != [WITHHELD]]


def with_block(text: str, block: str, markers: tuple[str, str], source: str, metrics: Audit | None = None) -> str:
    """The card with `block` between the markers, and the figures of `metrics` in its front matter."""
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
        front = front or [f"---{ending}"] * 2
        front = with_result(front, _marked(front, YAML_MARKERS, source), metrics, ending, source)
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
