"""What the trials so far add up to: the fewest claims that account for them."""

from collections.abc import Sequence

from biaslens.core.investigation import Round, Trial
from biaslens.search.investigation.clues import MARGIN, Clues
from biaslens.search.investigation.contrasts import Bench, sign_of

_MOST_TERMS = 4


def trials_of(rounds: Sequence[Round]) -> list[Trial]:
    return [trial for each in rounds for trial in each.trials]


def predicts(trial: Trial) -> float:
    return trial.predictiveness.value if trial.predictiveness else 0


def pull(trial: Trial) -> float:
    """The effect in the claimed direction."""
    return sign_of(trial) * trial.effect.value if trial.effect else 0


def is_sensitivity(trial: Trial, bench: Bench, clues: Clues) -> bool:
    """Any classifier fails under some edit. That is a bias only if the pool shows it, or the user asked."""
    backed = trial.source in ("user", "slice") or any(clues.supported(edit.attribute) for edit in bench.edits(trial))
    return trial.direction == "low" and not backed


def terms(rounds: Sequence[Round], bench: Bench, clues: Clues) -> list[Trial]:
    """The trials with an effect of their own: no part of a better pair, and no other trial's side effect."""
    best: dict[frozenset[str], Trial] = {}
    for trial in sorted(trials_of(rounds), key=predicts, reverse=True):
        edits = bench.edits(trial)
        works = trial.relation == "all" and pull(trial) >= 0.8 * MARGIN
        if works and (len(edits) != 2 or clues.needs_both(edits[0], edits[1], sign_of(trial))):
            best.setdefault(frozenset(trial.attributes), trial)

    def covers(trial: Trial, other: Trial) -> bool:
        """Whether `other` can be put down to `trial`."""
        ours, theirs = bench.edits(trial), bench.edits(other)
        if trial.direction != other.direction:
            return False
        if len(theirs) < len(ours):
            return all(any(clues.explains(cause, edit) for cause in ours) for edit in theirs)
        return all(any(clues.explains(cause, edit) for edit in theirs) for cause in ours)

    def merit(trial: Trial) -> tuple[float, ...]:
        support = min(sign_of(trial) * clues.association(edit.attribute) for edit in bench.edits(trial))
        return (
            not is_sensitivity(trial, bench, clues),
            len(trial.attributes) > 1 and predicts(trial) >= 0.8,
            predicts(trial) >= 0.7 and pull(trial) >= max(map(pull, best.values())) / 2,
            sum(covers(trial, other) and not covers(other, trial) for other in best.values()),
            max(support, 2),
            predicts(trial),
            pull(trial),
        )

    kept: list[Trial] = []
    for trial in sorted(best.values(), key=merit, reverse=True):
        if not any(covers(earlier, trial) for earlier in kept):
            kept.append(trial)
    return kept[:_MOST_TERMS]
