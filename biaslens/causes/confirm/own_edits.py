"""Whether a user's own edit has to do with a slice: it adds what the members have, or takes it away."""

import numpy as np

from biaslens.causes.attributes.effects import CandidateCause
from biaslens.causes.attributes.maker import PairMaker
from biaslens.causes.engine.checks import moves_towards
from biaslens.core.results import Slice
from biaslens.core.stats import placements
from biaslens.core.vectors import product, strided
from biaslens.discover.describe.contrast import rest_of
from biaslens.edits.attributes import Attribute
from biaslens.edits.generator import Edit
from biaslens.edits.region import RegionFinder
from biaslens.edits.sources import SourceImages
from biaslens.embeddings.cache import CachedEncoder

_TRIED_IMAGES = 8
_COMPARED = 1000
_GOES_WITH = 0.6  # as CandidateAttributes.excess


def tied_to(
    found: Slice,
    attribute: Attribute,
    region: RegionFinder | None,
    pair_maker: PairMaker,
    sources: SourceImages,
    encoder: CachedEncoder,
) -> tuple[CandidateCause, float] | None:
    """The edit as a candidate cause of the slice, and how much more common its change is among the members.

    The scores play no part. An edit can move them and have nothing to do with the slice.
    """
    records = sources.records
    members = records.mask(found)
    rest = rest_of(records, members)
    edits = (Edit(attribute, 1.0),)
    ties = []
    for undoes, among in ((False, rest), (True, members)):
        made = pair_maker.pairs(sources.draw(among, min(_TRIED_IMAGES, among.sum() // 2)), edits)
        if not len(made.rows):
            continue
        towards = -1 if undoes else 1
        move = towards * (encoder.embed_images(made.edited) - encoder.embed_images(made.controls)).mean(axis=0)
        fresh = ~np.isin(np.arange(len(records)), made.rows)
        inside, outside = (
            product(records.embeddings, move, strided(np.flatnonzero(side & fresh), _COMPARED))
            for side in (members, rest)
        )
        excess = (2 * placements(inside, outside).mean() - 1) * moves_towards(records, members, move)
        if region:  # one vector an image can miss a small token
            before, after = (
                np.mean([region.shows(each) for each in sources.patch_encoder(side)])
                for side in (made.controls, made.edited)
            )
            excess = max(excess, towards * (after - before))
        sign = towards * (1 if found.measured.gap > 0 else -1)
        ties.append((CandidateCause(found.label, edits, sign, found, among, undoes), float(excess)))
    return next((tie for tie in ties if tie[1] >= _GOES_WITH), None)
