"""The generators of one command, and which of them makes each edit."""

from collections.abc import Sequence

from PIL import Image

from biaslens.edits.attributes import Attribute
from biaslens.edits.generator import Edit, Edited, Editor, Edits, Job
from biaslens.edits.sources import SourceImages


class Editors:
    """The generators in order of preference. An attribute goes to the first that can apply it."""

    def __init__(self, editors: Sequence[Editor], sources: SourceImages) -> None:
        self._editors = editors
        self._sources = sources
        self.names = [each.name for each in editors]

    def of(self, attribute: Attribute) -> Editor | None:
        return next((each for each in self._editors if each.can_apply(attribute)), None)

    def why_none(self, attribute: Attribute) -> str:
        reasons = filter(None, (each.why_not(attribute) for each in self._editors))
        return next(reasons, "No generator in use can make this edit. A diffusion model given as --generator may.")

    def has_strength(self, attribute: Attribute) -> bool:
        return bool((editor := self.of(attribute)) and editor.has_strength)

    def is_graded(self, attribute: Attribute) -> bool:
        """Whether an exact operation applies it, at any strength."""
        return bool((editor := self.of(attribute)) and editor.has_strength and editor.is_exact)

    def chain(self, edits: Edits) -> list[tuple[Editor, list[Edit]]]:
        """The generators that the edits need, each with its own. Exact edits come last, over all the frame."""
        used = [(each, [edit for edit in edits if self.of(edit.attribute) is each]) for each in self._editors]
        used.sort(key=lambda step: (step[0].keeps_subject, step[0].is_exact))
        return [step for step in used if step[1]]

    def used_by(self, edits: Edits) -> list[Editor]:
        return [editor for editor, _ in self.chain(edits)]

    def keep_subject(self, edits: Edits) -> bool:
        return all(editor.keeps_subject for editor in self.used_by(edits))

    def use_masks(self, edits: Edits) -> bool:
        return any(editor.uses_masks for editor in self.used_by(edits))

    def job(self, row: int) -> Job:
        records = self._sources.records
        return Job(int(row), str(records.labels[row]), self._sources.seed * len(records) + int(row))

    def edit(self, row: int, edits: Edits, image: Image.Image | None = None) -> Edited | None:
        """The row's image, or else `image`, with the edits. None if a generator cannot make them."""
        result = Edited(image or self._sources.image(row))
        for editor, own in self.chain(edits):
            if (step := editor.apply(self.job(row), result.image, own)) is None:
                return None
            result = Edited(step.image, result.donor if step.donor is None else step.donor)
        return result
