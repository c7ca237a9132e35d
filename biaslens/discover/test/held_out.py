"""Slices that only the scores reveal: fitted on one half of the observations and tested on the other."""

from dataclasses import replace

import numpy as np

from biaslens.core.records import Records
from biaslens.core.vectors import centred, strided
from biaslens.discover.propose.candidates import ANY_CLASS, LARGE, Candidates
from biaslens.discover.propose.coherence import COHERENT, coherence
from biaslens.discover.propose.memberships import Memberships
from biaslens.discover.test.max_t import Outcome, Pick, null_maxima, ranks, statistics, testable
from biaslens.discover.test.observations import ACROSS, Observations

_COMPONENTS = 48
_LEAST_IMAGES = 40  # in the fitting half of a class
_SHARES = (0.1, 0.3)


def fitted_slices(
    space: np.ndarray,
    records: Records,
    rows: np.ndarray,
    observations: Observations,
    strata: np.ndarray,
    alpha: float,
    rng: np.random.Generator,
) -> tuple[Candidates, list[Pick], np.ndarray]:
    """Regress what the found slices leave unexplained on the whitened embeddings, and cut the prediction's tails.

    `observations` and `strata` describe `rows`. Returns candidates over all images, those that passed, and the rows on
    which they were tested: only these give an honest interval.
    """
    from sklearn.linear_model import ridge_regression

    classes = records.classes
    units = np.arange(len(rows)) if observations.groups is None else observations.groups
    held = (rng.permutation(units.max() + 1) % 2 == 0)[units]
    train = rows[~held]
    test = rows[held]
    if min(len(train), len(test)) < _LEAST_IMAGES or not space.shape[1]:
        return Candidates.of(np.zeros((0, len(classes)), bool), 0.0), [], test
    space = space[:, :_COMPONENTS]
    target = ranks(
        observations.confidence[~held], np.unique(strata[~held], return_inverse=True)[1], np.ones(len(train))
    )
    homes = np.flatnonzero(np.bincount(classes[train]) >= _LEAST_IMAGES)
    # Classes do not overlap, so one set of tails holds every class's own. A second set is for across classes.
    tails = np.zeros((2, 2 * len(_SHARES), len(classes)), bool)
    for home in [*homes, *([ANY_CLASS] if classes.any() and observations.across else [])]:
        images = (classes == home) | (home == ANY_CLASS)
        fitted = images[train]
        predicted = space[images] @ ridge_regression(space[train[fitted]], target[fitted], 2 * _COMPONENTS)
        tails[int(home == ANY_CLASS)][:, images] = [
            side > np.quantile(side, 1 - share) for side in (predicted, -predicted) for share in _SHARES
        ]
    candidates = replace(Candidates.of(np.concatenate(tails), 0.3), home=np.repeat([0, ANY_CLASS], tails.shape[1]))
    half = observations.take(held)
    tested = Memberships.build(len(test), lambda part: candidates.members[:, test[part]])
    allowed = testable(tested, candidates.home, half)
    allowed[candidates.home == ANY_CLASS, :ACROSS] = False
    sample = strided(rows, LARGE)
    residual = centred(records.search_space[sample].astype(np.float32), records.blocks[sample])
    coherent = coherence(candidates.members[:, sample], residual, classes[sample], classes.max() + 1) >= COHERENT
    allowed &= coherent[:, [*range(allowed.shape[1] - 1), ACROSS]]  # the half may lack the last classes
    layers = np.unique(strata[held], return_inverse=True)[1]
    bonus = np.zeros(len(candidates), np.float32)
    maxima = null_maxima(tested, allowed, bonus, half, layers, alpha, rng)
    outcome = Outcome(statistics(tested, allowed, half, layers), bonus, maxima, alpha)
    # The two tails of a prediction are one finding, and the direction across classes is the mean of their own.
    strength = outcome.passed * np.abs(outcome.z) * np.where(outcome.z < 0, 1.2, 1)
    scopes = np.flatnonzero(strength[:, :ACROSS].any(axis=0)).tolist()
    if strength[:, ACROSS].max() > strength[:, :ACROSS].max():
        scopes = [ACROSS]
    return candidates, [outcome.pick(int(np.argmax(strength[:, scope])), scope) for scope in scopes], test
