"""Whether scores go with their labels at all, and whether they would under other names for the outputs.

Every class weighs the same, so that a model gains nothing by always giving the commonest answer.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtri_exp

from biaslens.core.doubts import Doubt
from biaslens.core.errors import listing
from biaslens.core.stats import wilson
from biaslens.core.vectors import codes
from biaslens.inputs.scores.probabilities import Scores
from biaslens.inputs.scores.scale import FEWEST

_ALPHA = 0.01  # of each test
_MOST_RANKED = 20_000  # images
_MOST_RENAMED = 2000  # classes
_MOST_LISTED = 30  # classes
_CHECK_THE_ROWS = (
    "Check that each image has its own scores, that the outputs are named in their order, and that the model has its "
    "trained weights and its own preprocessing."
)


@dataclass(frozen=True)
class Agreement:
    """Whether the scores are `clear`ly sound, or in `doubt`. If neither, more images could settle it."""

    clear: bool
    doubt: Doubt | None = None


def agreement(scores: Scores, labels: np.ndarray) -> Agreement:
    """The agreement with one label an image. Rows without a score are left out."""
    scored = np.isfinite(scores.confidence)
    if scores.predicted is None:
        return Agreement(True)
    labels, predicted, confidence = labels[scored], scores.predicted[scored], scores.confidence[scored]
    if len(labels) < FEWEST:
        return Agreement(False)
    if scores.binary is None:
        # A stray class would weigh as much as any other, and its few images can show nothing.
        sizes = np.bincount(codes(labels))[codes(labels)]
        kept = sizes >= min(np.median(sizes) / 10, FEWEST)
        if len(np.unique(labels[kept])) > 1:
            labels, predicted = labels[kept], predicted[kept]
        return _of_predictions(labels, predicted, scores.outputs)
    # Ranks, as a sound model of a rare class may never reach its threshold.
    positive, negative = scores.binary
    present = labels == positive
    if present.all() or not present.any():
        return Agreement(True)
    order = f'The order that would fit is "{",".join(scores.outputs[::-1])}". ' if scores.outputs else ""
    inverted = f'{order}The score of "{positive}" seems to be that of "{negative}": correct the names of the outputs.'
    values = np.where(present, confidence, 1 - confidence).round(12)
    return _of_ranks(values[:, None], present[:, None].astype(int), [positive], inverted)


def multi_label_agreement(scores: Scores, answers: np.ndarray, labels: Sequence[str]) -> Agreement:
    """The agreement with `answers`, which has 1, 0 or -1 for each image and label."""
    scored = np.isfinite(scores.confidence).all(axis=1)
    if scored.sum() < FEWEST:
        return Agreement(False)
    inverted = "Give for each label the probability that it is present, and check the order of the outputs."
    return _of_ranks(scores.confidence[scored], answers[scored], labels, inverted)


def _z_limit(choices: float = 1, times: int = 1) -> float:
    """The z that chance passes with probability alpha, at the best of so many choices, made so many times."""
    return float(-ndtri_exp(np.log(_ALPHA) - times * np.log(max(choices, 1))))


def _of_predictions(labels: np.ndarray, predicted: np.ndarray, outputs: Sequence[str]) -> Agreement:
    """The agreement by each class's share of right predictions."""
    classes, rows, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    names = np.r_[classes, np.setdiff1d(predicted, classes)]
    by_name = np.argsort(names)
    answers = by_name[np.searchsorted(names, predicted, sorter=by_name)]
    accuracy = _accuracy(rows == answers)
    if len(classes) == 1:
        if np.mean(rows == answers) > 1 / max(len(names), 3):
            return Agreement(True)
        problem = f"The model is no better than chance: it is right on {accuracy}."
        return Agreement(False, Doubt(problem, _CHECK_THE_ROWS))

    shares = csr_array((1 / sizes[rows], (rows, answers)), (len(classes), len(names)))
    best = _best_outputs(shares)
    gains = ((answers == best[rows]).astype(int) - (answers == rows)) / sizes[rows]
    gain, variance = np.bincount(rows, gains), np.bincount(rows, gains**2)
    hits, best_hits = np.bincount(rows, answers == rows), np.bincount(rows, answers == best[rows])
    works = _beats_chance(rows, answers, np.arange(len(classes)))
    # A sound model can mostly take a class for its near twin, and that for a third. It is then still often right.
    chains = [
        each for each in _chains(best) if best[each[-1]] == each[0] or hits[each].sum() < best_hits[each].sum() / 5
    ]

    def is_significant(chain: np.ndarray) -> bool:
        # In noise any class may take any output. In a model that works, few pairs come near a tie.
        is_exchange = works and best[chain[-1]] == chain[0]
        z = _z_limit(len(classes) / 2) if is_exchange else _z_limit(len(classes), len(chain))
        return gain[chain].sum() > z * variance[chain].sum() ** 0.5

    moved = list(filter(is_significant, chains))
    # Each class's choice of an output gains about one image even from noise, so those do not count.
    gained = np.sum(answers == best[rows]) - len(classes)
    if not works and gained > max(len(rows) - len(classes), FEWEST) / 2 and _beats_chance(rows, answers, best):
        moved = [np.flatnonzero(best != np.arange(len(classes)))]
    if moved:
        changed = np.concatenate(moved)
        right = answers == np.where(np.isin(rows, changed), best[rows], rows)
        evidence = f"As named, the model is right on {accuracy}; renamed, on {_accuracy(right)}."
        renamed = dict(zip(names[best[changed]].tolist(), classes[changed].tolist(), strict=True))
        return Agreement(False, _wrong_order(evidence, renamed, outputs))
    # The most that the mean of the classes' accuracies can be, given the images.
    most = (shares.diagonal().sum() + _z_limit() * np.sqrt(np.sum(0.25 / sizes))) / len(classes)
    if works or most > (1 + 1 / len(classes)) / 2:
        return Agreement(works and not chains)
    always = f' It answers "{predicted[0]}" for every image.' if np.ptp(answers) == 0 else ""
    problem = f"The model is no better than chance: it is right on {accuracy}, as it could be without the images."
    return Agreement(False, Doubt(problem + always, _CHECK_THE_ROWS))


def _best_outputs(shares: csr_array) -> np.ndarray:
    """A different output for each class. One whose commonest answer is its own keeps that, as it does in a tie."""
    from scipy.optimize import linear_sum_assignment  # the sparse solver can loop for ever on ties

    best = np.arange(shares.shape[0])
    free = np.flatnonzero(shares.max(axis=1).toarray().ravel() > shares.diagonal())[:_MOST_RENAMED]
    outputs = np.r_[free, len(best) : shares.shape[1]]
    table = shares[free][:, outputs].toarray() + 1e-9 * np.eye(len(free), len(outputs))
    best[free] = outputs[linear_sum_assignment(table, maximize=True)[1]]
    return best


def _beats_chance(rows: np.ndarray, answers: np.ndarray, outputs: np.ndarray) -> bool:
    """Whether each class gets its output more often than images at large do, summed over the classes."""
    sizes = np.bincount(rows)
    usual = np.bincount(answers, minlength=outputs.max() + 1)[outputs] / len(rows)
    excess = np.sum(np.bincount(rows, answers == outputs[rows]) / sizes - usual)
    one_image = len(sizes) / len(rows)  # where chance gives hardly a hit, the normal limit would pass a lucky one
    return bool(excess > _z_limit() * np.sqrt(np.sum(usual * (1 - usual) / sizes) + one_image**2))


def _of_ranks(values: np.ndarray, answers: np.ndarray, labels: Sequence[str], if_inverted: str) -> Agreement:
    """The agreement by the area under the ROC curve that each column of scores has for each label."""
    from scipy.optimize import linear_sum_assignment
    from scipy.stats import rankdata

    rows = np.random.default_rng(0).permutation(len(values))[:_MOST_RANKED]
    usable = (answers[rows] == 1).any(axis=0) & (answers[rows] == 0).any(axis=0)
    if not usable.any():
        return Agreement(False)
    names = np.array(labels)[usable].tolist()
    present, absent = (answers[rows][:, usable] == side for side in (1, 0))
    ranks = rankdata(values[rows][:, usable], axis=0) / len(rows)
    areas = 0.5 + (present / present.sum(axis=0) - absent / absent.sum(axis=0)).T @ ranks
    errors = np.sqrt((1 / present.sum(axis=0) + 1 / absent.sum(axis=0)) / 12)
    z = (areas - 0.5) / errors[:, None]
    own = np.diag(z)

    def area(label: int, column: int) -> str:
        value, reach = float(np.clip(areas[label, column], 0, 1)), 1.96 * errors[label]
        return f"{value:.2f} ({max(value - reach, 0):.2f} to {min(value + reach, 1):.2f})"

    best = linear_sum_assignment(z, maximize=True)[1]
    gains = z[np.arange(len(z)), best] - own
    chains = [each for each in _chains(best) if gains[each].min() > 0 and z[each, best[each]].mean() > _z_limit(len(z))]
    if moved := [each for each in chains if gains[each].sum() > _z_limit(len(z) / 2) * np.sqrt(2 * len(each))]:
        first = moved[0][0]
        evidence = (
            f'On {len(rows):,} images, "{names[first]}" has an AUROC of {area(first, first)} by its own score, and of '
            f'{area(first, best[first])} by that of "{names[best[first]]}".'
        )
        renamed = {names[best[label]]: names[label] for label in np.concatenate(moved)}
        return Agreement(False, _wrong_order(evidence, renamed, []))
    worst = int(own.argmin())
    figure = f'"{names[worst]}" has an AUROC of {area(worst, worst)} on {len(rows):,} images'
    if own[worst] < -_z_limit(len(z)):
        return Agreement(False, Doubt(f"The scores rank the images in the wrong order: {figure}.", if_inverted))
    works = own.sum() > _z_limit() * np.sqrt(len(z))
    most = np.average(np.diag(areas), weights=errors**-2) + _z_limit() / np.sqrt(np.sum(errors**-2))
    if works or most > 0.75:  # half way to a perfect model
        return Agreement(bool(works) and not chains)
    return Agreement(False, Doubt(f"The scores are no better than chance, which is 0.5: {figure}.", _CHECK_THE_ROWS))


def _chains(best: np.ndarray) -> list[np.ndarray]:
    """Runs of classes that each take the next one's output. The last takes the first's, or one that is no class's."""
    seen = best == np.arange(len(best))
    chains = []
    for start in np.argsort(np.isin(np.arange(len(best)), best), kind="stable").tolist():
        path, at = [], start
        while at < len(best) and not seen[at]:
            seen[at] = True
            path.append(at)
            at = int(best[at])
        if len(path) > 1:
            chains.append(np.array(path))
    return chains


def _wrong_order(evidence: str, renamed: Mapping[str, str], outputs: Sequence[str]) -> Doubt:
    """The doubt about the outputs' order. `renamed` has the class that each misnamed one seems to score."""
    order = [renamed.get(name, name) for name in outputs]
    if 0 < len(order) <= _MOST_LISTED and sorted(order) == sorted(outputs):
        fits = f'The order that would fit is "{",".join(order)}".'
    else:
        changes = (f'{name}" to "{label}' for name, label in renamed.items())
        fits = f"The order that would fit renames the outputs {listing(changes, 12)}."
    as_text = len(outputs) > 10 and all(map(str.isdigit, outputs))
    return Doubt(
        f"The outputs seem to be named in the wrong order. {evidence}",
        f"{fits} Correct the table's header, or --classes."
        + (" torchvision and Keras sort numbered folders as text: 0, 1, 10, 11, 2." if as_text else ""),
    )


def _accuracy(right: np.ndarray) -> str:
    low, high = wilson(float(right.mean()), len(right))
    return f"{right.mean():.0%} ({low:.0%} to {high:.0%}) of {len(right):,} images"
