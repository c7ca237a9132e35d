"""What the training images say of a slice. It is an association: no edit has tested it."""

from biaslens.core.results import Audit, Slice
from biaslens.core.types import Figure
from biaslens.reports.formatting import count, share
from biaslens.reports.wording import Wording

_LISTED = 3


def commoner_in(found: Slice) -> str | None:
    """The class with the largest share of training images like the slice, if that is clearly above its own class's."""
    own = found.training.get(found.label or "")
    others = {label: each for label, each in found.training.items() if own and _is_under(own, each)}
    return max(others, key=lambda label: others[label].value, default=None)


def is_rare(found: Slice) -> bool:
    """Whether it is clearly rarer in its class's training images than in the audited ones."""
    own = found.training.get(found.label or "")
    return bool(own and own.ci and own.ci[1] < found.size / (found.size + found.rest_size))


def sentence(words: Wording, found: Slice) -> str:
    """How common the slice's images are in training, against another class or the audited images. May be empty."""

    def among(label: str) -> str:
        return f"{share(found.training[label])} {words.label(label)} images"

    if found.label is None:
        ordered = sorted(found.training, key=lambda label: found.training[label].value)
        shares = " and ".join(map(among, dict.fromkeys(ordered[:1] + ordered[-1:])))
    elif found.label in found.training:
        other = commoner_in(found)
        audited = f"{found.size:,} of the {found.size + found.rest_size:,} audited"
        shares = f"{among(found.label)}, against {among(other) if other else audited}"
    else:
        return ""
    return f"In training, what sets these apart is in {shares}."


def copies(audit: Audit) -> list[str]:
    """A warning, if audited images are also among the training images."""
    if not (names := audit.also_in_training):
        return []
    listed = ", ".join(names[:_LISTED]) + (", and others" if len(names) > _LISTED else "")
    return [
        f"The training images hold copies or near-duplicates of {count(len(names), 'audited image')}, on which the "
        f"model may look better than it is: {listed}."
    ]


def _is_under(one: Figure, other: Figure) -> bool:
    return bool(one.ci and other.ci and one.ci[1] < other.ci[0])
