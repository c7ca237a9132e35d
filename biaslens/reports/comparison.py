"""A comparison of two runs, for the terminal and as JUnit XML."""

from xml.etree import ElementTree

from biaslens.core.console import printable
from biaslens.discover.compare.results import Check, Comparison, SliceChange
from biaslens.reports.formatting import change, count, p_value
from biaslens.reports.terminal import Terminal


def print_comparison(comparison: Comparison) -> None:
    out = Terminal()
    worse = sum(check.regressed for check in comparison.checks) + comparison.hidden_regressions
    verdict = (
        f"B is significantly worse than A in {count(worse, 'check')}"
        if worse
        else "B is nowhere significantly worse than A"
    )
    out.line(f"{verdict}, on {_images(comparison)}.", "bold")
    if comparison.hidden_regressions:
        out.line(_hidden(comparison))
    slices = [
        [
            each.status,
            f"{each.id_a or '-'} / {each.id_b or '-'}",
            _label(comparison, each.label),
            f"{each.name} (possibly mislabelled)" if each.possibly_mislabelled else each.name,
            _size(each),
            change(each.gap_a, each.gap_a_ci),
            change(each.gap_b, each.gap_b_ci),
            change(each.change, each.ci),
        ]
        for each in comparison.slices
    ]
    out.table(
        [["Status", "A / B", "Class", "Name", "Images", "Gap in A", "Gap in B", "Change of gap"], *slices], most=200
    )
    checks = [
        [
            _title(comparison, each),
            _size(each),
            change(each.change, each.ci),
            p_value(each.p_value),
            "regressed" if each.regressed else "passed",
        ]
        for each in comparison.checks
    ]
    out.table([["Check", "Images", "Change of confidence", "p", "Result"], *checks], most=max(worse, 20))
    out.table([["Regressed", "Lowest in B" if comparison.sizes else "Fell most"], *_examples(comparison)])
    for note in comparison.notes:
        out.line(f"Note: {note}")
    if comparison.sizes:
        out.line(
            "Each run's slices were matched among the other's images. Changes are B less A, with unpaired 95% "
            "intervals that allow for the search. A change is associated with the run: its images could cause it as "
            "well as its model. Scan one pool with both models to tell those apart.",
            "dim",
        )
    else:
        out.line("Changes are B less A, with paired 95% intervals that allow for the search.", "dim")


def junit(comparison: Comparison) -> str:
    hidden = int(comparison.hidden_regressions > 0)
    failures = sum(check.regressed for check in comparison.checks) + hidden
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root, "testsuite", name="biaslens", tests=str(len(comparison.checks) + hidden), failures=str(failures)
    )
    for check in comparison.checks:
        case = ElementTree.SubElement(
            suite, "testcase", classname="biaslens.compare", name=printable(_title(comparison, check))
        )
        amount = f"{change(check.change, check.ci)} on {count(check.size, 'image')}"
        text = f"Confidence changed by {amount}; p = {p_value(check.p_value)}."
        if check.examples:
            text += f" For example: {printable(', '.join(check.examples))}."
        if check.regressed:
            ElementTree.SubElement(case, "failure", message=text, type="regression")
        ElementTree.SubElement(case, "system-out").text = text
    if hidden:
        case = ElementTree.SubElement(suite, "testcase", classname="biaslens.compare", name="small groups")
        ElementTree.SubElement(case, "failure", message=_hidden(comparison), type="regression")
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True).decode() + "\n"


def _hidden(comparison: Comparison) -> str:
    checks = count(comparison.hidden_regressions, "check")
    return f"{checks} regressed on images that may be of too few people for a private run to show."


def _images(comparison: Comparison) -> str:
    if comparison.sizes is None:
        return f"the {count(comparison.images, 'image')} that the runs share"
    return f"different images: {comparison.sizes[0]:,} in A and {comparison.sizes[1]:,} in B"


def _size(compared: Check | SliceChange) -> str:
    return " / ".join(f"{size:,}" for size in compared.sizes or [compared.size])


def _examples(comparison: Comparison) -> list[list[str]]:
    return [[_title(comparison, each), ", ".join(each.examples)] for each in comparison.checks if each.examples]


def _label(comparison: Comparison, label: str | None) -> str:
    return comparison.titles.get(label, label) if label else "all classes"


def _title(comparison: Comparison, check: Check) -> str:
    return f"{_label(comparison, check.label)}: {check.name}"
