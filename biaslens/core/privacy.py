"""What may leave a private run: no picture, file name or identity, and no score or error rate of a small group."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from biaslens.core import disclosure
from biaslens.core.arguments import FILE_OPTIONS
from biaslens.core.doubts import MAY_BE_FALSE
from biaslens.core.explanation import Explanations, Part
from biaslens.core.identity import identifies_people
from biaslens.core.investigation import Investigation
from biaslens.core.origin import Origin
from biaslens.core.records import Records
from biaslens.core.results import Audit, ColumnMatch, Provenance, Skipped, Slice
from biaslens.core.types import Figure
from biaslens.core.vectors import codes

NOT_NAMED = "not named in a private run"

_BUILT_IN = {"photometric", "scene-swap", "exchange", "hiding", "own", "built-in"}  # generators and planners


def without_mention(notes: Sequence[str], labels: Collection[str]) -> list[str]:
    """The notes that name none of these classes. A note puts a class in quotes."""
    return [note for note in notes if not any(f'"{label}"'.casefold() in note.casefold() for label in labels)]


class Redaction:
    """Decides once what a private run shows. Its slices are admitted in the order of their ids."""

    def __init__(self, audit: Audit, records: Records, origin: Origin) -> None:
        assert audit.provenance.min_group is not None
        self._audit, self._records, self._origin = audit, records, origin
        self._least = audit.provenance.min_group
        self._hidden = disclosure.suppressed_classes(records, self._least)
        in_hidden = np.isin(records.labels, list(self._hidden))
        cells = disclosure.known_cells(records)
        # A stored run can have a small class or cell, and so can one in which nothing else would be left.
        self._has_groups = not self._hidden and disclosure.people_in_each(records, cells).min() >= self._least
        columns = () if records.attributes is None else zip(origin.attributes, records.attributes.T, strict=False)
        # A scan refuses such a column, but a stored run can have one.
        self._has_identities = any(identifies_people(title, values, records.groups) for title, values in columns)
        self._has_groups &= not self._has_identities
        if not self._has_groups:
            cells = codes(np.where(in_hidden, 0, records.classes + 1))
        self._published = disclosure.Published(records, cells, self._least)
        everything = sorted(audit.all_slices, key=lambda s: int(s.id[1:]))
        self._shown = {found.id: found for found in self.slices(everything)}

    def slices(self, slices: Sequence[Slice]) -> list[Slice]:
        """The slices that may be shown beside all that came before them, without their lists of images."""
        shown = []
        for found in (each for each in slices if each.label not in self._hidden):
            if found.source == "attribute" and self._has_identities:
                continue
            inside = self._records.mask(found)
            rest = np.isin(self._records.classes, self._records.classes[inside]) & ~inside
            if self._published.admit(inside, rest):
                shown.append(self._slice(found, inside, rest))
        return shown

    def audit(self) -> Audit:
        audit, hidden = self._audit, self._hidden
        slices, minor, dismissed = (
            [self._shown[found.id] for found in each if found.id in self._shown]
            for each in (audit.slices, audit.minor_slices, audit.dismissed_slices)
        )
        return replace(
            audit,
            # The reasons count images by class, and name the checkpoint's layers.
            caveat=MAY_BE_FALSE if (audit.caveat or "").startswith(MAY_BE_FALSE) else audit.caveat,
            provenance=self._provenance(),
            classes=[
                replace(each, mistaken_for=self._common(each.mistaken_for, self._records.labels == each.label))
                for each in audit.classes
                if each.label not in hidden
            ],
            slices=slices,
            minor_slices=minor,
            dismissed_slices=dismissed,
            suppressed_slices=sum(each.source != "query" and each.id not in self._shown for each in audit.slices),
            reviews=[each for each in audit.reviews if each.slice_id in self._shown],
            attributes=audit.attributes if self._has_groups else [],
            rates=[each for each in audit.rates if self._has_groups or (not each.column and not hidden)],
            error_rate=audit.error_rate if audit.classes[len(hidden) :] else None,
            in_weak_slices=None,  # with the slices' own figures, it would give those of their overlaps
            errors=[],
            also_in_training=[],
            titles={label: title for label, title in audit.titles.items() if label not in hidden},
            causes=[
                replace(cause, examples=[], regions=[], generator=cause.generator and _if_built_in(cause.generator))
                for cause in audit.causes
                if self._shown.keys() >= set(cause.slice_ids) and cause.label not in hidden
            ],
            investigations=[_investigation(each) for each in audit.investigations if each.label not in hidden],
            explanations=self._explanations(),
            skipped=[Skipped(file="", reason="unreadable") for _ in audit.skipped],
            notes=self._notes(),
        )

    def _is_large(self, rows: np.ndarray) -> bool:
        return disclosure.people(self._records, rows) >= self._least

    def _common(self, answers: dict[str, int], rows: np.ndarray) -> dict[str, int]:
        """The wrong answers that enough of the people in `rows` get."""
        records = self._records
        return {
            answer: times
            for answer, times in answers.items()
            if times >= self._least
            and answer not in self._hidden
            and self._is_large(rows & (records.predicted == answer) & (records.labels != answer))
        }

    def _singles_out_nobody(self, share: Figure) -> bool:
        having = round(share.value * share.count)
        return all(number == 0 or number >= self._least for number in (having, share.count - having))

    def _slice(self, found: Slice, inside: np.ndarray, rest: np.ndarray) -> Slice:
        def splits_no_small_group(match: ColumnMatch) -> bool:
            column = np.asarray(self._records.attributes)[:, self._origin.attributes.index(match.column)]
            parts = [side & has for side in (inside, rest) for has in (column == match.value, column != match.value)]
            return all(self._is_large(part) for part in parts if part.any())

        return replace(
            found,
            members=[],
            contrast=[],
            suspects=[],
            by_class={},
            training={
                label: share
                for label, share in found.training.items()
                if label not in self._hidden and self._singles_out_nobody(share)
            },
            histogram=[],  # a bin can hold one person
            rest_histogram=[],
            name_share=None,
            rest_name_share=None,
            judged=0,
            matched=None,  # the members that it leaves out can be few
            other_side=None,  # with the slice, it would give away the few images that are in neither
            mistaken_for=self._common(found.mistaken_for, inside),
            correction=found.correction and replace(found.correction, inside=[], outside=[]),
            columns=list(filter(splits_no_small_group, found.columns)) if self._has_groups else [],
        )

    def _provenance(self) -> Provenance:
        """The provenance in which only published models are named: a hub's, and the default encoder."""
        facts, spec = self._audit.provenance, self._origin.model
        default_encoder = facts.precision is not None and "encoder" not in facts.options
        return replace(
            facts,
            model=spec if spec and not PurePath(spec).is_absolute() else NOT_NAMED,
            encoder=facts.encoder if default_encoder or not facts.encoder else NOT_NAMED,
            image_encoder=facts.image_encoder and NOT_NAMED,
            judge=facts.judge and NOT_NAMED,
            options={
                key: value for key, value in facts.options.items() if key not in (*FILE_OPTIONS, "encoder", "judge")
            },
        )

    def _notes(self) -> list[str]:
        notes = without_mention(self._audit.notes, self._hidden)
        if notes and not self._origin.notes_name_no_file:
            notes = ["The scan's notes are left out, as that version named files in them. Scan again to see them."]
        if self._has_identities:
            notes = [*notes, "The known groups are left out, as a column of them may identify people."]
        counted = f"values of {group}" if (group := self._audit.provenance.group) else "distinct images"
        promise = (
            f"This run is private: it shows no picture or file name, and no class, slice or known group of under "
            f"{self._least} {counted}. The number of errors within a larger one is shown, however small."
        )
        return [*notes, promise]

    def _explanations(self) -> Explanations:
        """The explanations whose samples are large enough whoever is in them, as a sample's images are not stored."""
        explained, records = self._audit.explanations, self._records

        def is_large(part: Part, rows: np.ndarray) -> bool:
            size = disclosure.safe_size(records, self._least, rows)
            return all(each.flip_rate.count >= size for each in part.interventions.values())

        size = disclosure.safe_size(records, self._least)
        if not explained or any(each.flip_rate.count < size for each in explained.get("interventions", {}).values()):
            return Explanations()
        members = {each.id: records.members(each) for each in self._audit.slices if each.id in self._shown}
        # Groups that are not of a column are the differences between slices.
        groups = explained.get("groups") if self._has_groups and records.attributes is not None else None
        parts = explained.get("by_group", []) if groups else []
        return explained | {
            "slices": [
                each
                for each in explained.get("slices", [])
                if each.slice_id in members and is_large(each, members[each.slice_id])
            ],
            "by_group": parts if all(is_large(each, records.labels == each.label) for each in parts) else [],
            "groups": groups,
            "overlays": [],
            "examples": {},
        }


def _investigation(investigation: Investigation) -> Investigation:
    rounds = [replace(each, trials=[replace(t, shots=[]) for t in each.trials]) for each in investigation.rounds]
    return replace(investigation, rounds=rounds, planner=_if_built_in(investigation.planner, "language model"))


def _if_built_in(name: str, otherwise: str = "a generator of the user's") -> str:
    """Any other name can hold a path."""
    return name if _BUILT_IN.issuperset(name.split(" + ")) else otherwise
