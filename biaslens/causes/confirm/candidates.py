"""All that `confirm` tests for a slice once its parts have been exchanged."""

import numpy as np

from biaslens.causes.account.parts import Account
from biaslens.causes.attributes.effects import CandidateCause
from biaslens.causes.attributes.hiding import Hiding, thing_in
from biaslens.causes.attributes.maker import PairMaker
from biaslens.causes.confirm.combining import SearchBudget, best_combination
from biaslens.causes.confirm.shortlist import TRIED_IMAGES, Shortlist
from biaslens.causes.engine.checks import moves_towards
from biaslens.causes.engine.verdicts import untested
from biaslens.causes.setup import Editing
from biaslens.core.results import Cause, Slice
from biaslens.core.stats import placements
from biaslens.core.vectors import product, strided
from biaslens.discover.describe.contrast import rest_of
from biaslens.edits.attributes import OWN, Attribute
from biaslens.edits.generator import Edit
from biaslens.edits.region import RegionFinder
from biaslens.embeddings.people import SKIN

_COMPARED = 1000
_TIED = 0.6  # the excess, as `Shortlist.excess`, from which a user's edit has to do with a slice


def candidates_for(
    found: Slice, account: Account, editing: Editing, budget: SearchBudget
) -> tuple[list[CandidateCause], list[Cause]]:
    """The edits to measure; and an untested cause that says why, if none can test the slice's first name."""
    maker, traits = editing.pair_maker, editing.traits[found.id]
    shortlist = Shortlist(found, account, maker)
    candidates = [
        CandidateCause.of(found, edits, min(shortlist.excess(edit.attribute) for edit in edits))
        for edits in dict.fromkeys([*shortlist.singles, *best_combination(found, shortlist, maker, budget)])
        # The user may test any lighting, but not as the cause of a difference in skin tone.
        if SKIN not in traits or all(edit.attribute.part != "colour" for edit in edits)
    ]
    own = [each for each in editing.attributes.own if each.axis == OWN and not maker.why_untestable(each, found.label)]
    candidates += filter(None, (_own_edit(found, each, account.region, maker) for each in own))
    if not traits and (hiding := _hiding(found, maker)):  # nothing is painted out of people
        thing = hiding.attribute
        hidden = CandidateCause.of(found, (Edit(thing, 1),), shortlist.excess(thing), undoes=True, hiding=hiding)
        return [*candidates, hidden], []
    if shortlist.named and (reason := maker.why_untestable(shortlist.named[0], found.label)):
        return candidates, [untested(found.label, [found.id], shortlist.named[0].name, reason)]
    return candidates, []


def _hiding(found: Slice, maker: PairMaker) -> Hiding | None:
    """The painting out of the thing that the slice is named for, if no generator can add it."""
    if found.source == "attribute" or not (word := thing_in(found.names[0])):
        return None
    sources, thing = maker.sources, maker.detector.space.named(found.names[0])
    labels = [found.label] if found.label else sources.records.class_labels
    is_barred = thing in maker.forbidden or "region" in maker.forbidden.parts or any(map(thing.names_class, labels))
    if is_barred or maker.editors.of(thing) or sources.finder_error:
        return None
    return Hiding(sources, maker.detector, thing, word, sources.records.mask(found))


def _own_edit(found: Slice, edit: Attribute, region: RegionFinder | None, maker: PairMaker) -> CandidateCause | None:
    """A user's edit as a candidate, if it adds what the members have or takes it away.

    The scores play no part. An edit can move them and have nothing to do with the slice.
    """
    sources, records, embed = maker.sources, maker.sources.records, maker.detector.encoder.embed_images
    members = records.mask(found)
    rest = rest_of(records, members)
    edits = (Edit(edit, 1.0),)
    for towards, among in ((1, rest), (-1, members)):
        made = maker.addition(sources.draw(among, min(TRIED_IMAGES, among.sum() // 2)), edits).pairs()
        if not len(made):
            continue
        move = towards * (embed(made.edited) - embed(made.controls)).mean(axis=0)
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
        if excess >= _TIED:
            return CandidateCause.of(found, edits, float(excess), undoes=towards < 0, among=among)
    return None
