"""What the trials so far add up to: the fewest claims that account for them."""

from collections.abc import Sequence

from biaslens.causes.engine.verdicts import MARGIN
from biaslens.causes.investigate.screening import Screening
from biaslens.causes.investigate.trials import PREDICTS_WELL, sign_of
from biaslens.core.investigation import Round, Trial
from biaslens.edits.attributes import SETTING

_MOST_ACCEPTED = 4


def trials_of(rounds: Sequence[Round]) -> list[Trial]:
    return [trial for each in rounds for trial in each.trials]


def predicts(trial: Trial) -> float:
    return trial.predictiveness.value if trial.predictiveness else 0


def signed_effect(trial: Trial) -> float:
    """The effect in the claimed direction."""
    return sign_of(trial) * trial.effect.value if trial.effect else 0


def is_sensitivity(trial: Trial, screening: Screening) -> bool:
    """Whether it is a drop that neither the pool shows nor the user asked about. Any model fails under some edit."""
    if trial.direction == "high" or trial.source in ("user", "slice"):
        return False
    return not any(screening.pool.shows(edit.attribute) for edit in screening.runner.edits(trial))


def accepted_trials(rounds: Sequence[Round], screening: Screening) -> list[Trial]:
    """The trials with a clear effect of their own: no part of a better pair, and no other trial's side effect."""
    runner = screening.runner
    best: dict[frozenset[str], Trial] = {}
    for trial in sorted(trials_of(rounds), key=lambda each: (predicts(each), signed_effect(each)), reverse=True):
        edits = runner.edits(trial)
        works = trial.relation == "all" and signed_effect(trial) >= 0.8 * MARGIN
        if works and (len(edits) != 2 or screening.needs_both(edits[0], edits[1], sign_of(trial))):
            best.setdefault(frozenset(trial.attributes), trial)

    def covers(trial: Trial, other: Trial) -> bool:
        """Whether `other` can be put down to `trial`."""
        ours, theirs = runner.edits(trial), runner.edits(other)
        if trial.direction != other.direction:
            # If one setting helps, swapping it for any other harms.
            places = all(any(edit.attribute.axis == SETTING for edit in edits) for edits in (ours, theirs))
            return places and signed_effect(trial) > signed_effect(other) and predicts(other) < PREDICTS_WELL
        if len(theirs) < len(ours):
            better = signed_effect(trial) >= 1.4 * signed_effect(other)
            return better and all(any(screening.explains(cause, edit) for cause in ours) for edit in theirs)
        needed = 0.75 if any(edit.attribute.axis == SETTING for edit in theirs) else 0.5
        matches = signed_effect(trial) >= needed * signed_effect(other)
        return matches and all(any(screening.explains(cause, edit) for edit in theirs) for cause in ours)

    def support(trial: Trial) -> float:
        return min(sign_of(trial) * screening.pool.statistic(edit.attribute) for edit in runner.edits(trial))

    def shown(trial: Trial) -> bool:
        """Whether the pool shows each of its attributes, in the claimed direction."""
        return support(trial) > 0 and all(screening.pool.shows(edit.attribute) for edit in runner.edits(trial))

    main = [trial for trial in best.values() if not is_sensitivity(trial, screening)]
    named = {trial.name for trial in trials_of(rounds) if trial.source == "slice"}
    largest = max(map(signed_effect, main), default=0)

    def clear(trial: Trial) -> bool:
        """Whether it stands out. Beside a strong cause, a weak or erratic effect is noise unless the pool shows it."""
        backed = shown(trial) and predicts(trial) >= 0.7
        steady = predicts(trial) >= 0.75 and signed_effect(trial) >= largest / 2
        return signed_effect(trial) == largest or backed or steady

    def merit(trial: Trial) -> tuple[float, ...]:
        return (
            trial in main,
            signed_effect(trial) >= largest / 2,
            shown(trial),
            trial.name in named,
            sum(covers(trial, other) and not covers(other, trial) for other in best.values()),
            max(support(trial), 2),
            not named.isdisjoint(trial.attributes),  # of pairs that the pool cannot tell apart, the one with a slice
            predicts(trial),
            signed_effect(trial),
        )

    kept: list[Trial] = []
    for trial in sorted(filter(clear, best.values()), key=merit, reverse=True):
        if not any(covers(earlier, trial) for earlier in kept):
            kept.append(trial)
    return kept[:_MOST_ACCEPTED]
