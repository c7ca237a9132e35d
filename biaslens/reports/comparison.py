"""A comparison of two runs, for the terminal and as JUnit XML."""

from xml.etree import ElementTree

from biaslens.core.console import printable
from biaslens.core.outputs import Kind, starting_with
from biaslens.discover.compare.gate import WHOLE
from biaslens.discover.compare.results import Check, Comparison, Measure, SliceChange
from biaslens.reports.formatting import Rows, change, count, p_value, percent, share
from biaslens.reports.terminal import Terminal

JUNIT = Kind(
    "the result of an earlier comparison", starting_with(r'<\?xml[^>]*>\s*<testsuites>\s*<testsuite name="biaslens" ')
)
_WORSE = {"errors": "wrong more often", "confidence": "less sure"}


def print_comparison(comparison: Comparison) -> None:
    out = Terminal(comparison.caveat)
    out.line(verdict(comparison), "bold")
    out.blocks(list(summary(comparison)))
    out.table(slice_rows(comparison), most=200)
    out.table(check_rows(comparison), most=max(sum(check.regressed for check in comparison.checks), 20))
    out.table([["Regressed", "Lowest in B" if comparison.sizes else "Fell most"], *_examples(comparison)])
    for note in comparison.notes:
        out.line(f"Note: {note}")
    out.line(method(comparison), "dim")


def summary(comparison: Comparison) -> list[str]:
    """The sentences that follow the verdict."""
    texts = [*comparison.missing, *filter(None, [comparison.errors_unknown])]
    for check in comparison.checks:
        if (check.label, check.name) != (None, WHOLE):
            continue
        if check.accuracy_a and check.accuracy_b:
            texts.append(f"Accuracy is {share(check.accuracy_a)} in A, and {share(check.accuracy_b)} in B.")
        if flips := check.flips:
            texts.append(
                f"B fixed {count(flips.fixed, 'error')} of A's, and broke {count(flips.broken, 'right answer')}."
            )
        texts.append(f"The mean probability of the true class changed by {change(check.change, check.ci)}.")
    return [*texts, *([_hidden(comparison)] if comparison.hidden_regressions else [])]


def slice_rows(comparison: Comparison) -> Rows:
    rows = [
        [
            each.status,
            f"{each.id_a or '-'} / {each.id_b or '-'}",
            label(comparison, each.label),
            f"{each.name} (possibly mislabelled)" if each.possibly_mislabelled else each.name,
            _size(each),
            percent(each.accuracy_a),
            percent(each.accuracy_b),
            _flips(each),
            change(each.gap_a, each.gap_a_ci),
            change(each.gap_b, each.gap_b_ci),
            change(each.change, each.ci),
        ]
        for each in comparison.slices
    ]
    header = ["Status", "A / B", "Class", "Name", "Images", "Accuracy in A", "Accuracy in B", "Fixed / broken"]
    return [[*header, "Gap in A", "Gap in B", "Change of gap"], *rows]


def check_rows(comparison: Comparison) -> Rows:
    rows = [
        [
            title(comparison, each),
            _size(each),
            *_accuracy_cells(each),
            _flips(each),
            change(each.change, each.ci),
            p_value(each.p_value),
            result(each.worse_in) or "passed",
        ]
        for each in comparison.checks
    ]
    header = ["Check", "Images", "Accuracy in A", "Accuracy in B", "Change of accuracy", "p", "Fixed / broken"]
    return [[*header, "Change of confidence", "p", "Result"], *rows]


def method(comparison: Comparison) -> str:
    gap = "A slice's gap is its mean probability of the true class, less that of the rest of its class."
    if comparison.sizes is None:
        return f"{gap} Changes are B less A, with paired 95% intervals that allow for the search."
    return (
        f"{gap} Each run's slices were matched among the other's images. Changes are B less A, with unpaired 95% "
        "intervals that allow for the search. A change is associated with the run: its images could cause it as "
        "well as its model. Only one pool, scanned with both models, tells those apart."
    )


def junit(comparison: Comparison, fail_on: str = "regression") -> str:
    """JUnit XML, with a case for each check and for what could not be checked. It fails exactly if the gate does."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="biaslens")

    def add(name: str, text: str, failure: str | None) -> None:
        case = ElementTree.SubElement(suite, "testcase", classname="biaslens.compare", name=printable(name))
        if failure:
            ElementTree.SubElement(case, "failure", message=printable(text), type=failure)
        ElementTree.SubElement(case, "system-out").text = printable(text)

    def counted(measures: list[Measure]) -> set[Measure]:
        return {each for each in measures if fail_on in (each, "regression")}

    if comparison.caveat:
        add("scores taken on trust", comparison.caveat, None)
    if comparison.missing:
        add("coverage", " ".join(comparison.missing), "incomplete")
    if comparison.errors_unknown:
        add("errors", comparison.errors_unknown, None if fail_on == "confidence" else "incomplete")
    for check in comparison.checks:
        add(title(comparison, check), _check_text(check), "regression" if counted(check.worse_in) else None)
    if comparison.hidden_regressions and counted(comparison.worse_in):
        add("small groups", _hidden(comparison), "regression")
    suite.attrib |= {"tests": str(len(suite)), "failures": str(len(suite.findall("*/failure")))}
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True).decode() + "\n"


def verdict(comparison: Comparison) -> str:
    images = _images(comparison)
    if not comparison.worse_in:
        if comparison.missing or comparison.errors_unknown:
            return f"B cannot be fully compared with A. In what could be tested, on {images}, it is not clearly worse."
        return f"B is nowhere significantly worse than A, on {images}."
    checks = count(sum(check.regressed for check in comparison.checks) + comparison.hidden_regressions, "check")
    how = result(comparison.worse_in)
    if "errors" not in comparison.worse_in and not comparison.errors_unknown:
        how += ", but nowhere clearly wrong more often"
    return f"B is significantly worse than A in {checks}, on {images}: it is {how}."


def result(worse_in: list[Measure]) -> str:
    return " and ".join(_WORSE[each] for each in worse_in)


def _accuracy_cells(check: Check) -> list[str]:
    if check.accuracy_change is None:
        return [""] * 4
    levels = percent(check.accuracy_a), percent(check.accuracy_b)
    return [*levels, change(check.accuracy_change, check.accuracy_ci), p_value(check.accuracy_p_value)]


def _check_text(check: Check) -> str:
    texts = [f"B is {result(check.worse_in)}."] if check.worse_in else []
    if check.accuracy_change is not None:
        texts.append("Accuracy went from {} to {}, a change of {}; p = {}.".format(*_accuracy_cells(check)))
    if check.flips:
        texts.append(f"B fixed {check.flips.fixed:,} and broke {check.flips.broken:,}.")
    amount = f"{change(check.change, check.ci)} on {count(check.size, 'image')}"
    texts.append(f"Confidence changed by {amount}; p = {p_value(check.p_value)}.")
    return " ".join([*texts, *([f"For example: {', '.join(check.examples)}."] if check.examples else [])])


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
    return [[title(comparison, each), ", ".join(each.examples)] for each in comparison.checks if each.examples]


def _flips(compared: Check | SliceChange) -> str:
    return f"{compared.flips.fixed:,} / {compared.flips.broken:,}" if compared.flips else ""


def label(comparison: Comparison, name: str | None) -> str:
    return comparison.titles.get(name, name) if name else "all classes"


def title(comparison: Comparison, check: Check) -> str:
    return f"{label(comparison, check.label)}: {check.name}" + f" ({check.slice_id})" * bool(check.slice_id)
