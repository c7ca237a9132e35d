"""The intervention that exchanges parts: the control has those of the rest of the class, and the edit the slice's."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from biaslens.causes.account.exchange import MASKED, Exchange, Parts
from biaslens.causes.account.matched_sets import MEMBERS, OTHERS
from biaslens.causes.engine.pairs import Pairs


@dataclass(frozen=True)
class PartExchange:
    """Exchanges `parts` within each of the matched `sets`. `held` parts are made alike in both pictures."""

    exchange: Exchange
    embeddings: np.ndarray  # of the run
    sets: np.ndarray
    parts: Parts
    held: Parts = ()

    name = "exchange"
    phrase = None

    def pairs(self) -> Pairs:
        jobs = list(product(self.sets, self.exchange.sides(self.sets, self.parts), (0, 1)))
        controls, edited = (
            [self.exchange.picture(matched, own, place, self.parts, taken, self.held) for matched, own, place in jobs]
            for taken in (OTHERS, MEMBERS)
        )
        is_pasted = not MASKED.isdisjoint(self.parts)
        # After the set's first member, which stands for it, come the two images whose parts are compared.
        compared = [matched[:, place if "subject" in self.parts else 1 - place] for matched, _, place in jobs]
        sources = [[each[MEMBERS, 0], *two, *each.flat] for (each, _, _), two in zip(jobs, compared, strict=True)]
        return Pairs(
            rows=np.array([matched[own, place] for matched, own, place in jobs], int),
            controls=[each.image for each in controls],
            edited=[each.image for each in edited],
            sources=np.array(sources),
            same_subject=is_pasted and "subject" not in self.parts,
            filled=np.array([[each.filled for each in side] for side in (controls, edited)]).T,
        )

    def shown(self, pairs: Pairs, moves: np.ndarray) -> np.ndarray:
        """How far a new background takes each picture towards its donor. The other parts are exact, and get 1."""
        if "background" not in self.parts:
            return np.ones(len(pairs))
        ways = np.subtract(*self.embeddings[pairs.sources[:, 1:3].T].astype(np.float32))
        return np.sum(moves * ways, axis=1) / np.maximum(np.square(ways).sum(axis=1), 1e-9)
