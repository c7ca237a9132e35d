"""Find, compose and edit images of one class from prompts, for an investigation by hand."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from biaslens.causes.investigate.parsing import ClaimParser
from biaslens.causes.investigate.trials import TrialRunner
from biaslens.causes.setup import Editing
from biaslens.core.errors import BiaslensError
from biaslens.edits.attributes import Attribute
from biaslens.edits.generator import Edit


@dataclass(frozen=True)
class Picture:
    """An image, and how it came about. `file` is the pool's image that it is, or was made from."""

    image: Image.Image
    origin: str
    file: str | None = None


class PromptedImages:
    def __init__(self, editing: Editing, label: str) -> None:
        self._label = label
        self._maker = editing.pair_maker
        self._records = editing.sources.records
        self._detector = editing.detector
        self._parser = ClaimParser(editing.detector)
        self._runner = TrialRunner(label, editing.pair_maker)

    def exemplars(self, count: int, *, lowest: bool) -> list[Picture]:
        rows = self._runner.ranked[::-1] if lowest else self._runner.ranked
        return [self._real(row, "from the pool") for row in rows[:count]]

    def made(self, prompt: str, turn: int) -> Picture:
        """The `turn`th best match in the pool, with what it lacks added; or a drawn image, given such a generator."""
        rows = self._runner.ranked
        attributes = self._parser.prompt(prompt, self._label)
        generators = filter(None, map(self._maker.editors.of, attributes))
        drawn = any(not generator.keeps_subject for generator in generators)
        has = np.array([self._detector.has(each)[rows] & (not drawn) for each in attributes])
        order = np.arange(len(rows))
        if not drawn:
            fit = sum(np.argsort(np.argsort(self._detector.score(each)[rows])) for each in attributes)
            order = np.lexsort((-np.asarray(fit), -has.sum(axis=0)))
        chosen = order[turn % len(rows)]
        start = self._real(rows[chosen], "retrieved from the pool")
        lacking = [each for each, present in zip(attributes, has[:, chosen], strict=True) if not present]
        addable = [each for each in lacking if not self._maker.why_untestable(each, self._label)]
        if not addable:
            return Picture(start.image, start.origin + (", as the nearest match" if lacking else ""), start.file)
        made = self._with(start, addable, None)
        return made if drawn else Picture(made.image, f"composed from the pool: {made.origin}", made.file)

    def edited(self, picture: Picture, prompt: str, strength: float | None) -> Picture:
        return self._with(picture, self._parser.prompt(prompt, self._label), strength)

    def _real(self, row: int, origin: str) -> Picture:
        return Picture(self._maker.sources.image(row).copy(), origin, str(self._records.names[row]))

    def _with(self, picture: Picture, attributes: list[Attribute], strength: float | None) -> Picture:
        for attribute in attributes:
            if reason := self._maker.why_untestable(attribute, self._label):
                raise BiaslensError(f'"{attribute.name}" cannot be added. {reason}')
        edits = tuple(
            Edit(each, self._runner.strengths(each)[1] if strength is None else strength) for each in attributes
        )
        editors = self._maker.editors
        if picture.file is None and editors.use_masks(edits):
            raise BiaslensError(
                "This edit needs the subject's mask, which only the pool's images have. Use one of them."
            )
        row = self._runner.ranked[0] if picture.file is None else self._records.rows([picture.file])[0]
        if (result := editors.edit(row, edits, picture.image)) is None:
            raise BiaslensError(f"{picture.file} cannot take this edit: it has no usable mask or donor. Try another.")
        names = ", ".join(each.name for each in attributes)
        origin = f"{names}, by {' + '.join(each.name for each in editors.used_by(edits))}"
        return Picture(result.image, origin, picture.file if editors.keep_subject(edits) else None)
