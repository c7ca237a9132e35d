"""A run's slices in another pool, for the terminal and as JSON and CSV."""

from collections.abc import Callable
from pathlib import Path

from biaslens.core.csv_text import LABEL_ID, csv_start, csv_text
from biaslens.core.errors import BiaslensError
from biaslens.core.outputs import Kind, starting_with
from biaslens.core.store import as_json
from biaslens.discover.match.matches import Matches, SliceMatch
from biaslens.reports.formatting import count, share
from biaslens.reports.terminal import Terminal

_HEADER = ["slice_id", "rank", "file_name", "label", "slice_class", "slice_name"]
_MOST_ROWS = 200
_MOST_SKIPPED = 5

MATCHES = Kind(
    "an earlier list of matches",
    starting_with(r'\{\n( "caveat": [^\n]*\n)? "matches": \{', csv_start(_HEADER, LABEL_ID)),
)


def matches_json(result: Matches) -> str:
    return as_json({name: value for name, value in vars(result).items() if not name.startswith("_")}).decode()


def matches_csv(result: Matches) -> str:
    label_of = dict(zip(result._pool.pool.names, result._pool.pool.labels, strict=True))

    def row(each: SliceMatch, rank: int, name: str) -> list[object]:
        classes = (result.titles.get(label or "", label) for label in (label_of[name], each.label))
        return [each.id, rank, name, *classes, each.name, label_of[name]]

    rows = (row(each, rank, name) for each in result.slices for rank, name in enumerate(result.matches[each.id], 1))
    return csv_text([*_HEADER, LABEL_ID], rows, result.caveat)


def renderer_for(out: Path) -> Callable[[Matches], str]:
    """The function that writes the format of the file's suffix."""
    formats = {".json": matches_json, ".csv": matches_csv}
    if out.suffix.lower() not in formats or out.is_dir():
        raise BiaslensError(f"{out} is not a .json or .csv file. Give one as --out, or use export to copy the images.")
    return formats[out.suffix.lower()]


def print_pool_matches(result: Matches, written_to: str | None) -> None:
    out = Terminal(result.caveat)
    matched = len({name for names in result.matches.values() for name in names})
    headline = f"Images that match a slice: {matched:,} of {result.images:,}."
    out.line(headline if result.slices else "The run has no slice to match.", "bold")
    out.line(_on_labels(result))
    header = ["Slice", "Class", "Name", "Confidence", "Images", "Share here", "Share in the audit"]
    out.table([header, *(_shares(result, each) for each in result.slices)], most=_MOST_ROWS)
    rows = ([each.id, _recovered(each), ", ".join(result.matches[each.id][:3])] for each in result.slices)
    out.table([["Slice", "Recovered", "Most typical"], *rows], most=_MOST_ROWS)
    if rough := [each.id for each in result.slices if each.by and not each.reliable]:
        out.line(f"Matched only roughly: {', '.join(rough)}. A true change of share shows smaller than it is.")
    if unmatched := [each.id for each in result.slices if each.by is None]:
        out.line(
            f"Not matched: {', '.join(unmatched)}. The pictures do not tell the members from other images. A slice of "
            "--attribute columns needs a labelled table with those columns, and one of pixel measures needs the images."
        )
    for note in result.notes:
        out.line(f"Note: {note}")
    for each in result.skipped[:_MOST_SKIPPED]:
        out.line(f"Skipped {each.file}: {each.reason}")
    if len(result.skipped) > _MOST_SKIPPED:
        out.line(f"Skipped {len(result.skipped) - _MOST_SKIPPED:,} more, listed in the JSON")
    if result.slices:
        out.line(
            "Matches look like a slice of the audit; no model was run on them. "
            "Recovered is the share of the audit's own members found when held out. Intervals are 95%.",
            "dim",
        )
        out.line(f"Matches: {written_to}" if written_to else "Add --json or --out FILE.csv for every file.", "dim")


def _on_labels(result: Matches) -> str:
    if result.labelled == result.images:
        return "The pool was read as labelled, so a slice of one class is looked for, and counted, in that class."
    how = f"{count(result.images - result.labelled, 'image')} of the pool" if result.labelled else "The pool"
    return f"{how} had no label of the run's, so a match must look like its class, and shares are of all images."


def _shares(result: Matches, each: SliceMatch) -> list[str]:
    return [
        each.id,
        result.titles.get(each.label, each.label) if each.label else "all classes",
        each.name,
        each.direction,
        f"{each.size:,}" if each.by else "",
        share(each.share) if each.by else "cannot tell",
        share(each.audit_share),
    ]


def _recovered(each: SliceMatch) -> str:
    if each.by == "columns":
        return "by its columns"
    if each.recovered:
        return share(each.recovered)
    return "reliably" if each.reliable else "roughly" if each.by else ""
