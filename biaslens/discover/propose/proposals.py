"""All of a pool's candidates, from every proposer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from biaslens.core.records import Records
from biaslens.core.vectors import centred, codes
from biaslens.core.workers import HERE, Workers
from biaslens.discover.propose.candidates import LARGE, MIN_SIZE, Candidates, reduced
from biaslens.discover.propose.large_pools import propose_rules, sample_size
from biaslens.discover.propose.marks import mark_candidates
from biaslens.discover.propose.memberships import Memberships, Rules
from biaslens.discover.propose.people import people_candidates
from biaslens.discover.propose.small_pools import propose
from biaslens.discover.propose.worded import worded_candidates
from biaslens.embeddings.bank import Bank

_COMPONENTS = 96


@dataclass(frozen=True)
class Proposals:
    space: np.ndarray  # the whitened embeddings
    candidates: Candidates  # in a large pool, with their members among a sample only
    listed: Callable[[slice], np.ndarray]  # the first candidates' members in a run of rows, as (candidates, rows)
    ruled: tuple[Rules, Callable[[slice], np.ndarray]] | None = None  # the others, and the points of a run of rows

    def memberships(self, first: Callable[[slice], np.ndarray] | None = None, workers: Workers = HERE) -> Memberships:
        """Over all rows. `first` lists other groups, to go before the candidates."""
        listed = (lambda part: np.r_[first(part), self.listed(part)]) if first else self.listed
        return Memberships.build(len(self.space), listed, self.ruled, workers)


def proposals(records: Records, bank: Bank | None, rng: np.random.Generator, labels: Sequence[str] = ()) -> Proposals:
    """`rng` draws the sample of a large pool. A smaller one needs none. `labels` stand in for the records' own."""
    if records.images is not None:
        return _by_image(records, records.images, bank, rng)
    fit = np.sort(np.unique(codes(records.bursts, records.classes), return_index=True)[1])
    if len(records) > LARGE:
        fit = np.sort(rng.permutation(fit)[: sample_size(len(records))])
    space = np.zeros((len(records), 0), np.float32)
    if len(fit) >= 2 * MIN_SIZE and records.embeddings.shape[1]:
        space = reduced(records.search_space, records.blocks, fit, _COMPONENTS)

    parts = [Candidates.of(np.zeros((0, len(records)), bool), 0.0)]
    if len(fit) >= 2 * MIN_SIZE and records.patches is not None:
        parts.append(mark_candidates(records.patches, fit))
    if bank and space.shape[1]:
        shown = bank.shows_a_person(records.embeddings)
        parts.append(people_candidates(records, labels or records.class_labels, bank, shown, space, fit))
    named = Candidates.join(parts)

    captions = bank.directions if bank and records.features is None else None
    if len(records) > LARGE and space.shape[1]:
        ruled, rules = propose_rules(records, space, fit, captions, rng)
        found = Candidates.join([replace(named, members=named.members[:, fit]), ruled])
        measures = space[:, :0] if records.measures is None else records.measures
        return Proposals(
            space, found, lambda part: named.members[:, part], (rules, lambda part: np.c_[space[part], measures[part]])
        )
    found = named
    if space.shape[1]:
        is_fit = np.isin(np.arange(len(records)), fit)
        residual = centred(records.search_space, records.blocks, is_fit)
        parts = [named, propose(records, residual, fit, captions)]
        if bank:
            if records.features is not None:
                residual = centred(records.embeddings, records.blocks, is_fit)
            parts.append(worded_candidates(records.embeddings, residual, records.classes, bank.vocabulary.vectors))
        found = Candidates.join(parts)
    return Proposals(space, found, lambda part: found.members[:, part])


def _by_image(records: Records, images: np.ndarray, bank: Bank | None, rng: np.random.Generator) -> Proposals:
    """In a multi-label run, each image is looked at once, and its candidates apply to all its rows."""
    once = records.take(np.unique(images, return_index=True)[1])
    own = proposals(replace(once, labels=np.full(len(once), ""), images=None), bank, rng, records.class_labels)
    packed = own.memberships()
    return Proposals(own.space[images], own.candidates, lambda part: packed.dense(images[part]))
