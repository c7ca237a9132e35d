"""Discovery from end to end: propose, test, name and rank the slices of a pool."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from biaslens.core.console import log
from biaslens.core.errors import BiaslensError
from biaslens.core.records import Records
from biaslens.core.results import ClassSummary, ErrorRates, KnownGroup, Slice
from biaslens.discover.describe.known_groups import KnownGroups, known_columns
from biaslens.discover.describe.slices import Describer
from biaslens.discover.describe.suggestions import Suggest
from biaslens.discover.describe.summaries import class_summary
from biaslens.discover.propose.candidates import Material
from biaslens.discover.propose.proposers import ALL, NONE, Proposers
from biaslens.discover.search import Search
from biaslens.discover.tree import arranged
from biaslens.embeddings.bank import Bank
from biaslens.seeing.detector import Detector
from biaslens.seeing.judge import Judge
from biaslens.seeing.subject import subject_shares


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
    detector: Detector | None = None,
    judge: Judge | None = None,
    suggest: Suggest | None = None,
    columns: Sequence[str] = (),
    titles: Mapping[str, str] | None = None,
    positives: Mapping[str, str] | None = None,
    alpha: float = 0.05,
    seed: int = 0,
    proposers: Proposers = ALL,
    announce: bool = False,
) -> Findings:
    """Find the slices. With scores unrelated to the images, any is reported with a probability of at most alpha.

    `detector` and `judge` find words for them, and without a detector the pixels alone name them. `columns` names the
    records' attributes, and `positives` has the yes-or-no labels, each with the class of its negatives. Where the
    records are a sample, `whole` has every image's score and label. `announce` logs the findings before the judge
    names them.
    """
    rng = np.random.default_rng(seed)
    titles = titles or {}
    words = [titles.get(label, label) for label in records.class_labels]
    notes = []
    try:
        if detector:
            detector.class_direction(0)
            records = replace(records, subject_share=subject_shares(detector))
    except BiaslensError as error:
        log.warning("%s", error)  # it can hold a path, and notes are published
        notes.append("No phrase names a slice, and no label is checked, as words could not be matched to pictures.")
        detector = None
    known = KnownGroups(records, known_columns(records, columns))
    material = Material(records, bank, words)
    search = Search(material, known, alpha, rng, proposers)
    main, minor = arranged(search.findings(), records)
    describer = Describer(material, known, search.named_sets(), detector, judge, suggest)
    slices, minor_slices = describer.described(main, minor, announce=announce)

    in_pool, of_known = known, search
    if whole and len(in_pool := KnownGroups(whole, known_columns(whole, columns))):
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
        slices,
        minor_slices,
        list(in_pool.figures(of_known.known_p_values())),
        list(in_pool.rates(positives or {})),
        search.candidates,
        [*notes, *describer.notes],
    )
