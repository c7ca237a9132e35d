"""The proposers that a search uses."""

from collections.abc import Sequence
from dataclasses import dataclass

from biaslens.discover.propose.candidates import Proposer
from biaslens.discover.propose.clusters import Clusters
from biaslens.discover.propose.marks import mark_candidates
from biaslens.discover.propose.measures import measure_candidates
from biaslens.discover.propose.people import people_candidates
from biaslens.discover.propose.phrases import phrase_candidates


@dataclass(frozen=True)
class Proposers:
    of_the_pool: Sequence[Proposer] = (Clusters(128), mark_candidates, people_candidates)  # tested in every class
    of_a_small_class: Sequence[Proposer] = (Clusters(24),)  # one that is most of the pool has the pool's clusters
    of_each_scope: Sequence[Proposer] = (phrase_candidates, measure_candidates)  # each class, and all of them


ALL = Proposers()
NONE = Proposers((), (), ())
