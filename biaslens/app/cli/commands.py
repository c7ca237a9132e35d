"""What each command does with its options: call the Python API, and print."""

import shlex
import sys
from pathlib import Path
from typing import Any

import biaslens
from biaslens.app.options.commands import DemoOptions
from biaslens.app.run import Run
from biaslens.core.errors import BiaslensError
from biaslens.core.privacy import Redaction
from biaslens.core.store import REPORT, as_json
from biaslens.reports import sections, studies
from biaslens.reports.formatting import Blocks, count
from biaslens.reports.terminal import Terminal, print_audit, print_causes, print_matches
from biaslens.reports.wording import QUERY, Wording, nothing_matches


def scan(**options: Any) -> None:
    _show(biaslens.scan(**options))


def confirm(run: str, **options: Any) -> None:
    opened = biaslens.load(run)
    opened.confirm(**options)
    print_causes(opened._shared.audit, _ending(opened))


def investigate(run: str, **options: Any) -> None:
    opened = biaslens.load(run)
    found = opened.investigate(**options)
    _tell(_terminal(opened), found.headline, sections.investigation(found), f"Report: {Path(run, REPORT)}")


def explain(run: str, **options: Any) -> None:
    opened = biaslens.load(run)
    opened.explain(**options)
    audit = opened._shared.audit
    _tell(
        _terminal(opened),
        sections.reading(audit.explanations),
        sections.explanation(Wording(audit)),
        f"Report: {Path(run, REPORT)}",
    )


def repair(run: str, out: str, **options: Any) -> None:
    result = biaslens.load(run).repair(out, **options)
    _tell(
        Terminal(result.caveat),
        f"The repaired model is in {out}." if result.model else "No model was written.",
        studies.repair(result),
    )


def train(out: str, **options: Any) -> None:
    result = biaslens.train(out=out, **options)
    _tell(Terminal(), f"The model is in {out}.", studies.training(result), f"Plot: {Path(out, 'training.html')}")


def rationales(json: bool = False, **options: Any) -> None:
    result = biaslens.rationales(**options)
    if json:
        _write(as_json(result).decode())
    else:
        Terminal().blocks(studies.rationales(result))


def review(run: str, **options: Any) -> None:
    opened = biaslens.load(run)
    opened.review(**options)
    _terminal(opened).line(f"Slice {options['slice']} is {opened.audit.reviews[-1].decision}.")


def search(run: str, json: bool = False, keep: str | None = None, **options: Any) -> None:
    opened = biaslens.load(run)
    contents = opened._contents
    slices = found = opened.search(**options)
    if found and (least := opened.audit.provenance.min_group):
        slices = Redaction(contents.audit, contents.records, contents.origin).slices(found)
        if not slices or slices[0].id != found[0].id:
            raise BiaslensError(
                f"This run is private, and the matches would single out under {least} people. Search otherwise."
            )
    if keep is not None:
        if not found:
            raise BiaslensError("Nothing here matches, so there is nothing to keep. Search for something else.")
        kept = opened.keep(found[0], reason=keep)
        slices[0] = next(each for each in opened._shared.audit.slices if each.id == kept.id)
    if json:
        _write(as_json({"caveat": opened._shared.audit.caveat, "slices": slices, "note": QUERY}).decode())
    else:
        if slices:
            print_matches(opened._shared.audit, slices)
        else:
            _terminal(opened).line(_nothing_matches(opened, options), "bold")
        if found and "out" in options:
            Terminal().line(f"Picture: {options['out']}")
        if sample := opened.audit.provenance.sample:
            Terminal().line(f"Only the {sample:,} embedded images were searched. Figures are estimates for the pool.")


def _nothing_matches(run: Run, options: dict[str, Any]) -> str:
    """The sentence for no matches, with the other classes that a text does match, unless the run is private."""
    words, text = Wording(run._shared.audit), options.get("text")
    label = run._label(options.get("label"))
    others = run.search(text, judge="none") if text and label and not words.private else []
    return nothing_matches(text or "like the example", label and words.label(label), words.classes_with(others, label))


def match(run: str, json: bool = False, **options: Any) -> None:
    from biaslens.reports import matches

    result = biaslens.load(run).match(**options)
    if json:
        _write(matches.matches_json(result))
    else:
        matches.print_pool_matches(result, options.get("out"))


def export(run: str, out: str, **options: Any) -> None:
    from biaslens.inputs.pools.class_folders import TABLE, UNLABELLED

    opened = biaslens.load(run)
    files = opened.export(out=out, **options)
    _terminal(opened).line(f"Copied {count(len(files), 'image')} to {out}. Table: {Path(out, TABLE)}")
    if opened.audit.provenance.sample and not options.get("source"):
        Terminal().line("The run is a sample, and these are its members. For the whole pool's, add --from POOL.")
    if blank := sum(file.parent.name == UNLABELLED for file in files):
        Terminal().line(f"Without a label: {blank:,}, in {Path(out, UNLABELLED)}. Fill in the table before training.")


def report(run: str, format: Any = None, out: str | None = None, **options: Any) -> None:
    suffix = Path(out or "").suffix.lower()[1:]
    format = format or (suffix if suffix in ("md", "json", "csv") else "html")
    text = biaslens.load(run).report(format, out=out, **options)
    if out is None:
        _write(text)


def serve(run: str, **options: Any) -> None:
    biaslens.load(run).serve(**options)


def card(run: str, into: str, **options: Any) -> None:
    opened = biaslens.load(run)
    opened.card(into, **options)
    _terminal(opened).line(f"The findings are in {into}.")


def compare(
    run: str,
    other: str,
    fail_on: str | None = None,
    junit: str | None = None,
    json: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> int:
    from biaslens.reports import comparison

    a, b = biaslens.load(run), biaslens.load(other)
    writer = a._writer(overwrite, *b._inputs)
    if junit:
        writer.check(Path(junit), comparison.JUNIT)
    result = a.compare(b, overwrite=overwrite, **options)
    if junit:
        writer.write((Path(junit), comparison.JUNIT, comparison.junit(result, fail_on or "regression")))
    if json:
        _write(as_json({**vars(result), "regressed": result.regressed}).decode())
    else:
        comparison.print_comparison(result)
        Terminal().line(f"Report: {options['out']}" if "out" in options else "For the pictures, add --out FILE.html.")
    return int(fail_on is not None and result.fails(fail_on))


def demo(**options: Any) -> None:
    from biaslens.app.demo import run_demo

    given = DemoOptions(**options)
    _show(run_demo(Path(given.out), given.overwrite))


def _write(text: str) -> None:
    """Print an export in UTF-8, whatever the terminal's encoding."""
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
    sys.stdout.flush()


def _terminal(run: Run) -> Terminal:
    return Terminal(run._shared.audit.caveat)


def _tell(out: Terminal, headline: str, blocks: Blocks, last: str = "") -> None:
    out.line(headline, "bold")
    out.blocks([*blocks, last] if last else blocks, most=40)


def _show(run: Run) -> None:
    print_audit(run._shared.audit, _ending(run))


def _ending(run: Run) -> list[str]:
    """Where the report is, and the command that a user most likely needs next."""
    assert run.path is not None
    folder = shlex.quote(str(run.path))
    origin, audit = run._contents.origin, run._shared.audit
    if run.causes or not audit.slices:
        command = f"card {folder} --into MODEL_CARD.md"
    elif origin.pool and audit.provenance.encoder:
        command = f"confirm {folder}{'' if origin.model else ' --model SPEC'}"
    else:
        command = f"{'report' if audit.provenance.private else 'serve'} {folder}"
        command += " --format md" if audit.provenance.private else ""
    return [f"Report: {run.path / REPORT}", f"Next: biaslens {command}"]
