"""Discovery from end to end: propose, test, name and rank the slices of a pool."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from biaslens.core.console import log
from biaslens.core.errors import BiaslensError
from biaslens.core.records import Records
from biaslens.core.results import UNNAMED, ClassSummary, ErrorRates, KnownGroup, OtherSide, Slice
from biaslens.core.workers import HERE, Workers
from biaslens.discover.describe.contrast import ranked
from biaslens.discover.describe.known_groups import KnownGroups
from biaslens.discover.describe.mislabels import suspects
from biaslens.discover.describe.naming import Namer, Suggest
from biaslens.discover.describe.phrases import PhraseJudge
from biaslens.discover.describe.relations import Finding, findings_among
from biaslens.discover.describe.slices import describe, in_order
from biaslens.discover.describe.summaries import class_summary
from biaslens.discover.power import detectable_gap
from biaslens.discover.propose.candidates import LARGE
from biaslens.discover.propose.people import people_candidates
from biaslens.discover.propose.proposals import proposals
from biaslens.discover.search import Search
from biaslens.discover.stability import stability
from biaslens.discover.test.observations import ACROSS
from biaslens.embeddings.bank import Bank
from biaslens.embeddings.encoders import NamedEncoder
from biaslens.embeddings.people import GENDER

_TEXTS = 240  # that are embedded to name a scan's slices, at some 20 a second on two cores
_PHRASES = 6, 20  # the fewest and the most for one slice
_MOST_SIMULATED = 12  # classes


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
    simulate: bool = False,
    workers: Workers = HERE,
) -> Findings:
    """Find the slices. With scores unrelated to the images, any is reported with a probability of at most alpha.

    `encoder` checks the names, and without it they come from the pixels alone. `positives` has the yes-or-no labels,
    each with the class of its negatives. `simulate` adds each slice's stability and each class's detectable gap.
    `columns` names the records' attributes. Where the records are a sample, `whole` has every image's score and label.
    """
    rng = np.random.default_rng(seed)
    titles = titles or {}
    words = [titles.get(label, label) for label in records.class_labels]
    known_columns = _known_columns(records, columns)
    known = KnownGroups(records, known_columns)
    search = Search(records, proposals(records, bank, rng, words), known, alpha, rng, workers=workers)
    found = findings_among(search.passed(), records)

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
    main, minor = in_order(slices, records, could_name=judge is not None)

    if simulate and main and len(records) <= LARGE:
        log.info("Searching again on parts of the pool, to see which slices come back.")
        shares = stability(list(main), records, bank, words, known_columns, alpha, search.selection.maxima, rng)
        main = {key: replace(each, stability=share) for (key, each), share in zip(main.items(), shares, strict=True)}

    tested = np.flatnonzero(search.selection.allowed[:, :ACROSS].any(axis=0)).tolist()
    simulated = tested if simulate and len(tested) <= _MOST_SIMULATED and len(records) <= LARGE and not whole else []
    gaps = {label: detectable_gap(search, label, rng) for label in simulated}
    in_pool, of_known = known, search
    if whole and len(in_pool := KnownGroups(whole, _known_columns(whole, columns))):
        of_known = Search(whole, proposals(replace(whole, patches=None), None, rng), in_pool, alpha, rng)
    p_values = {(in_pool.name(group), scope): p for (group, scope), p in of_known.known_p_values().items()}
    classes = [
        class_summary(
            whole or records, label, titles.get(label), tested=index in tested, detectable_gap=gaps.get(index)
        )
        for index, label in enumerate(records.class_labels)
    ]
    return Findings(
        classes,
        list(main.values()),
        list(minor.values()),
        list(in_pool.figures(p_values)),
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
    groups = search.marks()
    if bank:
        impressions = people_candidates(records, words, bank, people, None, np.zeros(0, int))
        groups += zip(impressions.names, impressions.members, strict=True)
    namer = Namer(records, judge, groups, people)
    phrases = int(np.clip(_TEXTS // len(found), *_PHRASES))
    slices = {}
    for each in found:
        passed = each.passed
        extra = []
        if suggest and judge and not passed.name:
            typical, rest = ranked(records, each.members)
            extra = suggest(judge.class_word(str(records.labels[typical[0]])), typical, rest)
        names = [] if passed.known else namer.names(each.members, own=passed.name, phrases=phrases, extra=extra)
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
            theirs = namer.names(side.members, own=side.passed.name, phrases=_PHRASES[0])
            name = theirs[0].caption.text if theirs and theirs[0].caption.category != "demographic" else UNNAMED
            slices[each] = replace(
                slices[each],
                other_side=OtherSide(name=name, size=len(records.in_pool(side.members)), gap=side.gap, ci=side.ci),
            )
    return slices
