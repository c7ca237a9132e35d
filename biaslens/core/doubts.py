"""Signs that the scores are not what they seem. Each stops the scan, unless the user has chosen to trust them."""

from collections.abc import Iterable
from dataclasses import dataclass

from biaslens.core.errors import BiaslensError

MAY_BE_FALSE = "Scanned with --trust-scores, although the scores look wrong. These findings may be false."
NOTHING_OVERRULED = "Scanned with --trust-scores. The scores passed every check all the same."


@dataclass(frozen=True)
class Doubt:
    """Whole sentences. `problem` is published with a trusted run, so it names no file."""

    problem: str
    remedy: str


class Doubts:
    """Those of one scan."""

    def __init__(self, *, trusted: bool) -> None:
        self.trusted = trusted
        self._overruled: list[Doubt] = []

    def refuse_unless_trusted(self, source: str, doubts: Iterable[Doubt]) -> None:
        for doubt in doubts:
            if not self.trusted:
                raise BiaslensError(
                    f"{source}: {doubt.problem} {doubt.remedy} To audit these scores as they are, add --trust-scores."
                )
            self._overruled.append(doubt)

    @property
    def caveat(self) -> str | None:
        """What every output of the run opens with."""
        if self._overruled:
            return " ".join([MAY_BE_FALSE, *(each.problem for each in self._overruled)])
        return NOTHING_OVERRULED if self.trusted else None
