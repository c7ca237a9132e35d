"""Turn findings into slices, with their names and figures."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np

from biaslens.core.console import log, progress
from biaslens.core.errors import BiaslensError
from biaslens.core.results import UNNAMED, OtherSide, Slice
from biaslens.discover.describe.contrast import ranked
from biaslens.discover.describe.known_groups import KnownGroups
from biaslens.discover.describe.mislabels import suspects
from biaslens.discover.describe.naming import Name, Namer
from biaslens.discover.describe.phrases import FREE_WORDS
from biaslens.discover.describe.suggestions import Suggest
from biaslens.discover.describe.summaries import slice_figures
from biaslens.discover.propose.candidates import Candidates, Material
from biaslens.discover.selection import Finding
from biaslens.discover.test.scopes import ACROSS
from biaslens.embeddings.people import GENDER
from biaslens.inputs.captions import Caption
from biaslens.seeing.detector import Detector
from biaslens.seeing.judge import Judge

_MOST_JUDGED = 40  # slices. The vectors alone name the others
_ANNOUNCED = 10

Author = Literal["captioner", "language model"] | None


class Describer:
    """Names findings, by phrases or by the named sets in `groups`. If the judge fails, `notes` says so."""

    def __init__(
        self,
        material: Material,
        known: KnownGroups,
        groups: Sequence[Candidates],
        detector: Detector | None,
        judge: Judge | None,
        suggest: Suggest | None,
    ) -> None:
        self._material, self._records, self._words = material, material.records, material.words
        self._known, self._groups, self._detector, self._suggest = known, groups, detector, suggest
        self._judge = judge if detector else None
        self._names: dict[Finding, list[Name]] = {}
        self.notes: list[str] = []

    def described(self, main: list[Finding], minor: list[Finding], *, announce: bool) -> tuple[list[Slice], ...]:
        """The main slices and the minor ones, numbered in that order.

        A whole is named before its parts, so that they get the more particular words.
        """
        ordered = sorted(main, key=lambda each: each.parent is not None)
        if announce and self._judge and main:
            self._announce([each for each in main if each.parent is None], len(main))
        authors = {}
        with progress("Naming slices", len(main) + len(minor)) as advance:
            for place, found in enumerate([*ordered, *minor]):
                authors[found] = self._name(found, place < min(_MOST_JUDGED, len(main)))
                advance(1)
        ids: dict[Finding | None, str] = {each: f"s{number}" for number, each in enumerate([*main, *minor], 1)}
        weak_sides = {each.other_side: ids[each] for each in main}

        def linked(found: Finding) -> Slice:
            made = self._slice(found, ids[found], authors[found])
            return replace(made, parent=ids.get(found.parent), weak_side=weak_sides.get(found))

        return list(map(linked, main)), list(map(linked, minor))

    def _announce(self, top_level: list[Finding], count: int) -> None:
        """Log the first findings, as naming them can take minutes."""
        log.info("Found %d slices. Naming them changes no figure. The first are:", count)
        for found in top_level[:_ANNOUNCED]:
            log.info(
                "  %s: %d images, gap %+.2f (%+.2f to %+.2f)",
                "In any class" if found.label == ACROSS else self._words[found.label],
                *(len(self._records.in_pool(found.members)), found.gap, *found.ci),
            )

    def _name(self, found: Finding, is_judged: bool) -> Author:
        """Store a finding's names. Returns the model that wrote the first, if one did."""
        extra = []
        if self._suggest and self._detector and not found.name:
            typical, rest = ranked(self._records, found.members)
            extra = self._suggest(self._detector.word(str(self._records.labels[typical[0]])), typical, rest)
        names = [] if found.known else self._checked(found, self._judge if is_judged else None, extra)
        authors: list[Author] = [
            "language model" if name.caption in extra else "captioner" if name.caption.axis == FREE_WORDS else None
            for name in names
        ]
        # Only a slice that is marked as named by a model keeps its words off a card.
        self._names[found] = [name for name, author in zip(names, authors, strict=True) if authors[0] or not author]
        return next(iter(authors), None)

    def _checked(self, found: Finding, judge: Judge | None, extra: Sequence[Caption] = ()) -> list[Name]:
        taken = {names[0].caption.text for other, names in self._names.items() if names and other.label == found.label}
        try:
            return self._namer.names(found.members, own=found.name, judge=judge, extra=extra, taken=taken)
        except BiaslensError as error:
            if judge is None:
                raise
            log.warning("%s", error)  # it can hold a path, and notes are published
            self.notes.append("The judge could not be used, so names rest on the encoder alone.")
            self._judge = None
            return self._checked(found, None, extra)

    def _slice(self, found: Finding, slice_id: str, author: Author) -> Slice:
        records, names = self._records, self._names[found]
        typical, rest = ranked(records, found.members)
        texts = [found.name.text] if found.known and found.name else [name.caption.text for name in names] or [UNNAMED]
        doubted = self._suspects(found)
        return Slice(
            id=slice_id,
            label=None if found.label == ACROSS else records.class_labels[found.label],
            direction="low" if found.gap < 0 else "high",
            names=texts,
            named_by=author,
            category=_category(names),
            gap=found.gap,
            ci=found.ci,
            p_value=found.p_value,
            source="attribute" if found.known else "discovered",
            name_share=names[0].inside if names else None,
            rest_name_share=names[0].outside if names else None,
            judged=names[0].inside.count + names[0].outside.count if names and names[0].is_judged else 0,
            possibly_mislabelled=bool(len(doubted)),
            suspects=records.names[typical[np.isin(typical, doubted)]].tolist(),
            columns=[] if found.known else self._known.matches(texts[0], typical, rest),
            other_side=self._other_side(found.other_side) if found.other_side else None,
            **slice_figures(records, _showing_the_gap(typical, records.confidence * np.sign(found.gap)), rest),
        )

    def _suspects(self, found: Finding) -> np.ndarray:
        """The rows that may be mislabelled. A person's label is not to be doubted for how they look."""
        own = [self._words[label] for label in np.unique(self._records.classes[found.members])]
        of_people = self._material.is_of_people(found.members) or GENDER.is_labelled(own)
        if self._detector and found.gap < 0 and not of_people:
            return suspects(self._records, found.members, self._detector)
        return np.zeros(0, int)

    def _other_side(self, side: Finding) -> OtherSide:
        """Its summary, with a name only if it is also a slice and that name needs no review."""
        names = self._names.get(side)
        is_safe = names and _category(names) != "demographic" and names[0].caption.axis != FREE_WORDS
        name = names[0].caption.text if names and is_safe else UNNAMED
        return OtherSide(name=name, size=len(self._records.in_pool(side.members)), gap=side.gap, ci=side.ci)

    @cached_property
    def _namer(self) -> Namer:
        return Namer(self._records, self._detector, self._groups, self._material.is_of_people)


def _category(names: Sequence[Name]) -> str | None:
    """The first name's category, or "demographic" if any name is: that keeps all off a model card until it is accepted.

    A model's own words have none.
    """
    categories = [None if name.caption.axis == FREE_WORDS else name.caption.category for name in names]
    return "demographic" if "demographic" in categories else next(iter(categories), None)


def _showing_the_gap(typical: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The members, by the sum of two ranks: how typical each is, and how far its score lies in the gap's direction."""
    by_score = np.argsort(np.argsort(-scores[typical], kind="stable"))
    return typical[np.argsort(np.arange(len(typical)) + by_score, kind="stable")]
