"""Discovery from end to end: propose, test, name and rank the slices of a pool."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from biaslens.core.console import log
from biaslens.core.errors import BiaslensError
from biaslens.core.records import Records
from biaslens.core.results import UNNAMED, ClassSummary, ErrorRates, KnownGroup, OtherSide, Slice
from biaslens.discover.describe.contrast import ranked
from biaslens.discover.describe.known_groups import KnownGroups
from biaslens.discover.describe.mislabels import suspects
from biaslens.discover.describe.naming import Namer, Suggest
from biaslens.discover.describe.phrases import PhraseJudge
from biaslens.discover.describe.slices import describe
from biaslens.discover.describe.summaries import class_summary
from biaslens.discover.propose.candidates import Material
from biaslens.discover.propose.proposers import ALL, NONE, Proposers
from biaslens.discover.search import Search
from biaslens.discover.selection import Finding
from biaslens.discover.tree import arranged
from biaslens.embeddings.bank import Bank
from biaslens.embeddings.encoders import NamedEncoder
from biaslens.embeddings.people import GENDER

_TEXTS = 240  # that are embedded to name a scan's slices, at some 20 a second on two cores
_PHRASES = 6, 20  # the fewest and the most for one slice


@dataclass(frozen=True)
class Findings:
    classes: list[ClassSummary]
    slices: list[Slice]
    minor_slices: list[Slice]
    known_groups: list[KnownGroup]
    rates: list[ErrorRates]
    candidates: int
    notes: list[str]


def discover(
    records: Records,
    bank: Bank | None = None,
    *,
    whole: Records | None = None,
    encoder: NamedEncoder | None = None,
    suggest: Suggest | None = None,
    columns: Sequence[str] = (),
    titles: Mapping[str, str] | None = None,
    positives: Mapping[str, str] | None = None,
    alpha: float = 0.05,
    seed: int = 0,
    proposers: Proposers = ALL,
) -> Findings:
    """Find the slices. With scores unrelated to the images, any is reported with a probability of at most alpha.

    `encoder` checks the names, and without it they come from the pixels alone. `positives` has the yes-or-no labels,
    each with the class of its negatives. `columns` names the records' attributes.
    Where the records are a sample, `whole` has every image's score and label.
    """
    rng = np.random.default_rng(seed)
    titles = titles or {}
    words = [titles.get(label, label) for label in records.class_labels]
    known = KnownGroups(records, _known_columns(records, columns))
    search = Search(Material(records, bank, words), known, alpha, rng, proposers)
    main, minor = arranged(search.findings(), records)
    found = [*main, *minor]

    notes = []
    judge = None
    try:
        if found and bank and encoder:
            judge = PhraseJudge(records, bank.vocabulary, encoder.embed_texts, titles)
        slices = _described(found, records, search, known, bank, words, judge, suggest)
    except BiaslensError as error:
        log.warning("%s", error)  # it can hold a path, and notes are published
        notes.append("No phrase names a slice, and no label is checked, as words could not be matched to pictures.")
        judge = None
        slices = _described(found, records, search, known, bank, words, None, None)
    ids = {each: f"s{number}" for number, each in enumerate(found, 1)}
    slices = {
        each: replace(slices[each], id=ids[each], parent=ids[each.parent] if each.parent else None) for each in found
    }

    in_pool, of_known = known, search
    if whole and len(in_pool := KnownGroups(whole, _known_columns(whole, columns))):
        of_known = Search(Material(whole, None, words), in_pool, alpha, rng, NONE)
    gaps = search.detectable_gaps()
    classes = [
        class_summary(
            whole or records,
            label,
            titles.get(label),
            tested=index in gaps,
            detectable_gap=None if whole else gaps.get(index),
        )
        for index, label in enumerate(records.class_labels)
    ]
    return Findings(
        classes,
        [slices[each] for each in main],
        [slices[each] for each in minor],
        list(in_pool.figures(of_known.known_p_values())),
        list(in_pool.rates(positives or {})),
        search.candidates,
        notes,
    )


def _known_columns(records: Records, names: Sequence[str]) -> dict[str, np.ndarray]:
    return {} if records.attributes is None else dict(zip(names, records.attributes.T, strict=False))


def _described(
    found: list[Finding],
    records: Records,
    search: Search,
    known: KnownGroups,
    bank: Bank | None,
    words: list[str],
    judge: PhraseJudge | None,
    suggest: Suggest | None,
) -> dict[Finding, Slice]:
    if not found:
        return {}
    people = bank.shows_a_person(records.embeddings) if bank else np.zeros(len(records), bool)
    namer = Namer(records, judge, search.named_sets(), people)
    phrases = int(np.clip(_TEXTS // len(found), *_PHRASES))
    slices = {}
    for each in found:
        extra = []
        if suggest and judge and not each.name:
            typical, rest = ranked(records, each.members)
            extra = suggest(judge.class_word(str(records.labels[typical[0]])), typical, rest)
        names = [] if each.known else namer.names(each.members, own=each.name, phrases=phrases, extra=extra)
        if each.candidate.source.kind != "measure" and any(part.parent is each for part in found):
            names = [name for name in names if not name.is_comparative]  # a measure goes with things, and is none
        suggested = bool(names) and names[0].caption in extra
        # Only a slice that is marked as named by the model keeps its words off a card.
        names = [name for name in names if suggested or name.caption not in extra]
        doubted = np.zeros(0, int)
        # A person's label is not to be doubted for how they look.
        own = [words[label] for label in np.unique(records.classes[each.members])]
        of_people = people[each.members].mean() > 0.5 or GENDER.is_labelled(own)
        if judge and each.gap < 0 and not of_people:
            doubted = suspects(records, each.members, judge.class_word, judge.embed)
        slices[each] = describe(each, names, records, known, doubted)
        if suggested:
            slices[each] = replace(slices[each], named_by="language model")
        if side := each.other_side:
            theirs = namer.names(side.members, own=side.name, phrases=_PHRASES[0])
            name = theirs[0].caption.text if theirs and theirs[0].caption.category != "demographic" else UNNAMED
            slices[each] = replace(
                slices[each],
                other_side=OtherSide(name=name, size=len(records.in_pool(side.members)), gap=side.gap, ci=side.ci),
            )
    return slices
