"""Discovery from end to end: propose, test, name and rank the slices of a pool."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from biaslens.core.records import Records
from biaslens.core.results import ClassSummary, ErrorRates, KnownGroup, Slice
from biaslens.core.vectors import strided
from biaslens.discover.describe.known_groups import KnownGroups
from biaslens.discover.describe.mislabels import Mislabels
from biaslens.discover.describe.slices import SliceCollector
from biaslens.discover.describe.summaries import class_summary
from biaslens.discover.propose.candidates import LARGE, MIN_SIZE, Candidates, reduced
from biaslens.discover.propose.large_pools import propose_rules, sample_size
from biaslens.discover.propose.memberships import Memberships
from biaslens.discover.propose.small_pools import propose
from biaslens.discover.test.held_out import fitted_slices
from biaslens.discover.test.observations import ACROSS, choose_observations, representatives
from biaslens.discover.test.stepwise import Selection
from biaslens.embeddings.bank import Bank

_BLIND_SHARE = 0.9  # of alpha; the proposer that sees half of the scores has the rest
# Above that of any proposal: the user's own words for a group are the best name for it.
_KNOWN_WEIGHT = 2.0
_INTERSECTION_WEIGHT = 1.8
_COMPONENTS = 96
_MOST_PICKS = 300


@dataclass(frozen=True)
class Findings:
    classes: list[ClassSummary]
    slices: list[Slice]
    minor_slices: list[Slice]
    known_groups: list[KnownGroup]
    rates: list[ErrorRates]
    candidates: int


def discover(
    records: Records,
    bank: Bank | None = None,
    *,
    known_columns: Mapping[str, np.ndarray] | None = None,
    titles: Mapping[str, str] | None = None,
    positives: Mapping[str, str] | None = None,
    embed_names: Callable[[list[str]], np.ndarray] | None = None,
    alpha: float = 0.05,
    seed: int = 0,
) -> Findings:
    """Find the slices. With scores unrelated to the images, any is reported with a probability of at most alpha.

    `positives` has the yes-or-no labels, each with the class of its negatives.
    """
    rng = np.random.default_rng(seed)
    known = KnownGroups(records, known_columns or {})
    rows, observations = choose_observations(records, rng)
    space, proposed, members = proposals(records, bank, rng)
    known_weights = [_KNOWN_WEIGHT if len(columns) == 1 else _INTERSECTION_WEIGHT for columns, _ in known.groups]
    everyone = Memberships.build(len(records), lambda part: np.r_[known.members(part), members(part)])
    sample = strided(np.arange(len(rows)), LARGE)
    supplied = Candidates.of(np.zeros((len(known), proposed.members.shape[1]), bool), np.array(known_weights))
    candidates = replace(
        Candidates.join([supplied, proposed]), members=np.ascontiguousarray(everyone.dense(rows[sample]))
    )
    selection = Selection(
        candidates,
        everyone.take(rows),
        np.arange(len(candidates)) < len(known),
        observations,
        sample,
        records.embeddings[rows[sample]].astype(np.float32),
        alpha * _BLIND_SHARE,
        rng,
    )

    collector = SliceCollector(records, bank, known, Mislabels(records, embed_names), seed)
    for pick in islice(selection.picks(), _MOST_PICKS):
        name = known.name(pick.candidate) if pick.candidate < len(known) else None
        collector.add(
            everyone.of(pick.candidate), candidates.prior_weight[pick.candidate], pick, _BLIND_SHARE, known_as=name
        )
    fitted, picks, held = fitted_slices(
        space, records.classes, rows, observations, selection.strata, alpha * (1 - _BLIND_SHARE), rng
    )
    for pick in picks[:_MOST_PICKS]:
        collector.add(
            fitted.members[pick.candidate], fitted.prior_weight[pick.candidate], pick, 1 - _BLIND_SHARE, tested_on=held
        )

    allowed = selection.allowed
    critical = float(np.median(selection.first.critical)) if len(candidates) else None
    judged = allowed[:, :ACROSS].sum(axis=0) > 0
    classes = [
        class_summary(records, label, critical if judged[index : index + 1].any() else None, titles or {})
        for index, label in enumerate(records.class_labels)
    ]
    p_values = {
        (index, ACROSS if scope == len(judged) else scope): min(selection.first.p_value(index, scope) / _BLIND_SHARE, 1)
        for index, scope in np.argwhere(allowed[: len(known)]).tolist()
    }
    return Findings(
        classes,
        *collector.ranked(fold=len(rows) > LARGE),
        list(known.figures(p_values)),
        list(known.rates(positives or {})),
        int(allowed.any(axis=1).sum()) + len(fitted),
    )


def proposals(
    records: Records, bank: Bank | None, rng: np.random.Generator
) -> tuple[np.ndarray, Candidates, Callable[[slice], np.ndarray]]:
    """The whitened embeddings, the candidates, and a function that gives their members among a run of rows."""
    if (images := records.images) is not None:
        once = records.take(np.unique(images, return_index=True)[1])
        space, found, own = proposals(replace(once, labels=np.full(len(once), ""), images=None), bank, rng)
        packed = Memberships.build(len(once), own)
        return space[images], found, lambda part: packed.dense(images[part])
    fit = representatives(records.bursts, records.classes, rng)
    captions = bank.directions if bank else None
    fit = np.sort(rng.permutation(fit)[: sample_size(len(records))])
    space = np.zeros((len(records), 0), np.float32)
    found = Candidates.of(np.zeros((0, len(records)), bool), 0.0)
    if len(fit) >= 2 * MIN_SIZE and records.embeddings.shape[1]:
        space = reduced(records.embeddings, records.classes, fit, _COMPONENTS)
        if len(records) > LARGE and space.shape[1]:
            return space, *propose_rules(records, space, fit, captions, rng)
        found = propose(records, fit, captions, rng) if len(records) <= LARGE else found
    return space, found, lambda part: found.members[:, part]
