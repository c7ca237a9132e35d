"""The Optuna search for the attributes, strengths and wordings that reproduce a slice's gap."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from biaslens.core.errors import explained


class Choice(NamedTuple):
    """An attribute, how strongly it is applied, and which of its prompts asks for it."""

    name: str
    strength: float
    wording: int = 0


# At most one choice on each axis, in the order of the axes.
Combination = tuple[Choice, ...]
# The change in score that a combination makes on each of the images from `start` to `stop`.
Evaluate = Callable[[Combination, int, int], np.ndarray]

RUNGS = (4, 12)

_COST_OF_AN_ATTRIBUTE = 0.1
_PROMISING = 0.25  # the share of the gap that the first rung must show
_STARTUP_TRIALS = 10
_NOTHING = "nothing"


@dataclass(frozen=True)
class Space:
    axes: dict[str, dict[str, list[float]]]  # for each axis, the rising strengths of each attribute
    wordings: dict[str, int] = field(default_factory=dict)  # how many an attribute has, if more than one

    @property
    def size(self) -> int:
        choices = [
            sum(len(levels) * self.wordings.get(name, 1) for name, levels in values.items())
            for values in self.axes.values()
        ]
        return math.prod(1 + count for count in choices) - 1

    def suggest(self, trial: Any) -> Combination:
        names = {axis: trial.suggest_categorical(axis, [_NOTHING, *values]) for axis, values in self.axes.items()}
        return tuple(self._choose(trial, axis, name) for axis, name in names.items() if name != _NOTHING)

    def parameters(self, combination: Combination) -> dict[str, Any]:
        parameters: dict[str, Any] = dict.fromkeys(self.axes, _NOTHING)
        for axis, values in self.axes.items():
            for name, strength, wording in combination:
                if name in values:
                    level = values[name].index(strength)
                    parameters |= {axis: name, f"strength of {name}": level, f"wording of {name}": wording}
        return parameters

    def _choose(self, trial: Any, axis: str, name: str) -> Choice:
        """A strength and a wording for the attribute. Strengths have an order, which the sampler can use."""
        levels = self.axes[axis][name]
        level = trial.suggest_int(f"strength of {name}", 0, len(levels) - 1)
        wording = trial.suggest_categorical(f"wording of {name}", range(self.wordings.get(name, 1)))
        return Choice(name, levels[level], wording)


class _RunIsLocked:
    """A lock that does nothing. The run's own is held already, and Optuna's would outlive a killed process."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        return None


def loss(effect: float, gap: float, attributes: int) -> float:
    """What the search minimises. Falling short of the gap costs most, overshooting less, and each attribute a bit."""
    share = effect / gap
    return (1 - share if share < 1 else min((share - 1) / 4, 0.2)) + _COST_OF_AN_ATTRIBUTE * attributes


def search(
    space: Space,
    evaluate: Evaluate,
    gap: float,
    *,
    starts: Sequence[Combination],
    trials: int,
    seed: int,
    stored: tuple[Path, str] | None = None,
    stop: Callable[[dict[Combination, float]], bool] = lambda _: False,
    sampler: Any = None,
) -> dict[Combination, float]:
    """The mean effect of every combination that was not pruned, the best first.

    `stored` is the file and name of a study to go on with; its trials count towards `trials`. `sampler`
    takes the place of TPE.
    """
    import optuna
    from optuna.trial import TrialState

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = _stored_study(*stored) if stored else optuna.create_study()
    finished = study.get_trials(states=(TrialState.COMPLETE, TrialState.PRUNED))
    # The same seed would replay the same start-up trials in a resumed study.
    study.sampler = sampler or optuna.samplers.TPESampler(
        seed=(seed + len(finished)) % 2**32, n_startup_trials=_STARTUP_TRIALS
    )
    seen: dict[Combination, tuple[float, bool]] = {
        tuple(Choice(*each) for each in trial.user_attrs["combination"]): (
            trial.user_attrs["effect"],
            trial.state == TrialState.COMPLETE,
        )
        for trial in finished
    }

    def ranked() -> dict[Combination, float]:
        complete = {each: effect for each, (effect, whole) in seen.items() if whole and each}
        return dict(sorted(complete.items(), key=lambda item: loss(item[1], gap, len(item[0]))))

    for _ in range(len(finished), trials):
        if len(seen.keys() - {()}) >= space.size or stop(ranked()):
            break
        # An attribute without an effect can be combined with a real cause, so the best combination is tried again
        # without each attribute.
        best = next(iter(ranked()), ())
        simpler = [best[:index] + best[index + 1 :] for index in range(len(best)) if len(best) > 1]
        if planned := [each for each in [*starts, *simpler] if each not in seen]:
            study.enqueue_trial(space.parameters(planned[0]))
        trial = study.ask()
        combination = space.suggest(trial)
        if combination not in seen:
            seen[combination] = _run(combination, evaluate, gap)
        effect, whole = seen[combination]
        trial.set_user_attr("combination", combination)
        trial.set_user_attr("effect", effect)
        if whole:
            study.tell(trial, loss(effect, gap, len(combination)))
        else:
            trial.report(loss(effect, gap, len(combination)), RUNGS[0])
            study.tell(trial, state=TrialState.PRUNED)
    return ranked()


def _stored_study(path: Path, name: str) -> Any:
    import optuna
    from optuna.storages.journal import JournalFileBackend, JournalStorage

    if path.exists():
        # A full disk can leave half a line, which the next one would be glued to.
        os.truncate(path, path.read_bytes().rfind(b"\n") + 1)
    with explained(f"The stored search {path} cannot be opened", "Delete it, and the search starts afresh."):
        storage = JournalStorage(JournalFileBackend(str(path), cast(Any, _RunIsLocked())))
        return optuna.create_study(storage=storage, study_name=name, load_if_exists=True)


def _run(combination: Combination, evaluate: Evaluate, gap: float) -> tuple[float, bool]:
    """The mean effect, and whether it looked promising enough to be measured on all the search's images."""
    changes = evaluate(combination, 0, RUNGS[0]) if combination else np.zeros(0)
    if not len(changes) or changes.mean() / gap < _PROMISING:
        return float(changes.mean()) if len(changes) else 0.0, False
    return float(np.r_[changes, evaluate(combination, *RUNGS)].mean()), True
