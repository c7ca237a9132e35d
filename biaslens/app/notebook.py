"""`System` and `Tools`: the instruments of an investigation, for use by hand."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from biaslens.app.run import Run, load
from biaslens.app.stored import ModelArguments, StrPath
from biaslens.core.errors import BiaslensError
from biaslens.core.investigation import Level, level_of
from biaslens.edits.attributes import Attribute
from biaslens.edits.generator import Edit
from biaslens.inputs.images import UnreadableImage, load_image
from biaslens.models.captioner import Captioner
from biaslens.search.investigation.contrasts import EXEMPLARS, Bench
from biaslens.search.investigation.reading import read_claim
from biaslens.search.investigation.words import phrases

_TILE, _CAPTION, _ACROSS = 160, 30, 5


@dataclass(frozen=True)
class Picture:
    """An image, and how it came about. `file` is the pool's image that it is, or was made from."""

    image: Image.Image
    origin: str
    file: str | None = None


Images = Sequence[Picture | Image.Image | StrPath]


class System:
    """A run's classifier, turned to one class. The model must reproduce the run's scores."""

    def __init__(
        self,
        run: Run | StrPath,
        label: str,
        *,
        model: Any = None,
        pool: StrPath | None = None,
        **options: Unpack[ModelArguments],
    ) -> None:
        self._run = run if isinstance(run, Run) else load(run)
        self.label = str(self._run._label(label))
        self._images, self._scorer = self._run._live(model, pool, options)
        records = self._run._contents.records
        self._top_score = float(np.sort(records.confidence[records.labels == self.label])[-EXEMPLARS:].mean())

    def call_classifier(self, images: Images) -> list[float]:
        """The probability of the class for each image."""
        opened = [each.image for each in _pictures(images)]
        return self._scorer(opened, [self.label] * len(opened)).confidence.tolist() if opened else []

    def level(self, score: float) -> Level:
        """LOW under 0.3 of the top exemplars' mean score, HIGH from 0.8, and MODERATE between."""
        return level_of(score, self._top_score)


class Tools:
    """Find, make, edit and describe images. The options are those of `confirm`: `masks`, `generator` and so on."""

    def __init__(self, system: System, **options: Any) -> None:
        self._system, self._captioner = system, Captioner()
        self._lab = system._run._equipped(system._images, system._scorer, **options)

    def dataset_exemplars(self, count: int = EXEMPLARS, *, lowest: bool = False) -> list[Picture]:
        """The class's highest-scoring images, or its lowest."""
        return [self._real(row, "from the pool") for row in self._bench.ranked[:: -1 if lowest else 1][:count]]

    def text2image(self, prompts: str | Sequence[str]) -> list[Picture]:
        """An image of the class for each prompt, a new one each time a prompt is repeated.

        Without a diffusion model, it is retrieved from the pool or composed from its images, and `origin` says which.
        """
        prompts = [prompts] if isinstance(prompts, str) else list(prompts)
        return [self._made(prompt, prompts[:turn].count(prompt)) for turn, prompt in enumerate(prompts)]

    def edit_images(
        self, images: Images, prompts: str | Sequence[str], *, strength: float | None = None
    ) -> list[Picture]:
        """Add what a prompt names, such as "dark and blurry", to each image. Give one prompt, or one an image."""
        pictures = _pictures(images)
        prompts = [prompts] * len(pictures) if isinstance(prompts, str) else prompts
        if len(prompts) != len(pictures) or not 0 <= (strength or 0) <= 1:
            raise BiaslensError("Give one prompt, or one for each image; and a strength from 0 to 1.")
        return [
            self._edited(each, self._attributes(text), strength) for each, text in zip(pictures, prompts, strict=True)
        ]

    def describe_images(self, images: Images) -> list[str]:
        """A captioning model's sentence for each image. It can be wrong, and often misses the background."""
        return self._captioner([each.image for each in _pictures(images)])

    def summarize_images(self, images: Images) -> str:
        """What the images' captions have in common."""
        shared = [(text, n) for text, n in phrases(self.describe_images(images)).most_common(5) if n > 1]
        listed = "; ".join(f"{text} ({count} of {len(images)})" for text, count in shared)
        return f"The captions share: {listed}." if shared else f"The {len(images)} captions share no phrase."

    def display(self, images: Images) -> Image.Image:
        """One sheet of the images with their scores and levels, which a notebook shows."""
        pictures = _pictures(images)
        size = _TILE * min(len(pictures), _ACROSS), (_TILE + _CAPTION) * -(-len(pictures) // _ACROSS)
        sheet = Image.new("RGB", size, "white")
        for index, (each, score) in enumerate(zip(pictures, self._system.call_classifier(pictures), strict=True)):
            left, top = _TILE * (index % _ACROSS), (_TILE + _CAPTION) * (index // _ACROSS)
            sheet.paste(ImageOps.pad(each.image, (_TILE - 4, _TILE), color="white"), (left, top))
            caption = f"{score:.2f} {self._system.level(score)}\n{each.origin[:30]}"
            ImageDraw.Draw(sheet).text((left + 2, top + _TILE + 1), caption, "black", spacing=1)
        return sheet

    @cached_property
    def _bench(self) -> Bench:
        return Bench(self._lab, self._system.label)

    def _real(self, row: int, origin: str) -> Picture:
        return Picture(self._lab.studio.image(row).copy(), origin, str(self._lab.records.names[row]))

    def _attributes(self, prompt: str) -> list[Attribute]:
        return read_claim(self._lab, prompt, about=self._system.label)[0]

    def _made(self, prompt: str, turn: int) -> Picture:
        lab, rows, attributes = self._lab, self._bench.ranked, self._attributes(prompt)
        drawn = any((each := lab.generator(attribute)) and not each.keeps_subject for attribute in attributes)
        has = np.array([lab.evidence.has(each)[rows] & (not drawn) for each in attributes])
        if not drawn:
            fit = sum(np.argsort(np.argsort(lab.evidence.score(each)[rows])) for each in attributes)
            order = np.lexsort((-np.asarray(fit), -has.sum(axis=0)))
            rows, has = rows[order], has[:, order]
        start, own = self._real(rows[turn % len(rows)], "retrieved from the pool"), has[:, turn % len(rows)]
        lacking = [each for each, present in zip(attributes, own, strict=True) if not present]
        if not (addable := [each for each in lacking if not lab.obstacle(each, self._system.label)]):
            return Picture(start.image, start.origin + (", as the nearest match" if lacking else ""), start.file)
        made = self._edited(start, addable, None)
        return made if drawn else Picture(made.image, f"composed from the pool: {made.origin}", made.file)

    def _edited(self, picture: Picture, attributes: list[Attribute], strength: float | None) -> Picture:
        lab, label = self._lab, self._system.label
        for attribute in attributes:
            if obstacle := lab.obstacle(attribute, label):
                raise BiaslensError(f'"{attribute.name}" cannot be added. {obstacle}')
        edits = tuple(
            Edit(each, self._bench.strengths(each)[1] if strength is None else strength) for each in attributes
        )
        chain = [generator for generator, _ in lab.chain(edits)]
        if picture.file is None and any(generator.uses_masks for generator in chain):
            raise BiaslensError(
                "This edit needs the subject's mask, which only the pool's images have. Use one of them."
            )
        row = self._bench.ranked[0] if picture.file is None else lab.records.rows([picture.file])[0]
        if (result := lab.edit(row, edits, picture.image)) is None:
            raise BiaslensError(f"{picture.file} cannot take this edit: it has no usable mask or donor. Try another.")
        kept = all(each.keeps_subject for each in chain)
        origin = f"{', '.join(each.name for each in attributes)}, by {' + '.join(each.name for each in chain)}"
        return Picture(result.image, origin, picture.file if kept else None)


def _pictures(images: Images) -> list[Picture]:
    def opened(each: Any) -> Picture:
        try:
            return Picture(load_image(Path(each) if isinstance(each, str | os.PathLike) else each)[0], "given")
        except UnreadableImage as reason:
            raise BiaslensError(f"{each} cannot be read: {reason}. Give a list of images or image files.") from reason

    return [each if isinstance(each, Picture) else opened(each) for each in images]
