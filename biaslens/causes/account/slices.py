"""Set up the exchanges of a slice, for `confirm` and for `repair`."""

from biaslens.causes.account.exchange import MASKED
from biaslens.causes.account.parts import PartTests
from biaslens.causes.pairs import CHANGES_LABEL, FORBIDDEN
from biaslens.causes.people import protected_parts
from biaslens.causes.setup import Editing
from biaslens.core.results import Slice
from biaslens.core.types import PicturePart

_IN_DOUBT = "The labels of these images are in doubt, so exchanging their subjects might change the label."


def part_tests(found: Slice, editing: Editing, alpha: float) -> PartTests:
    return PartTests(found, editing.sources, editing.pair_maker.score, editing.guards, alpha)


def obstacles(found: Slice, editing: Editing) -> dict[PicturePart, str]:
    """The parts that must not be exchanged, and why."""
    reasons: dict[PicturePart, str] = {}
    if found.possibly_mislabelled:
        reasons["subject"] = reasons["region"] = _IN_DOUBT
    if editing.pair_maker.is_a_place(found.label):
        reasons |= dict.fromkeys(MASKED, CHANGES_LABEL)
    return (
        reasons
        | protected_parts(editing.traits[found.id])
        | dict.fromkeys(editing.pair_maker.forbidden.parts, FORBIDDEN)
    )
