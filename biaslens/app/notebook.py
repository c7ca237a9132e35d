"""`System` and `Tools`: the instruments of an investigation, for use by hand."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from biaslens.app.options.checks import method_takes, naming_arguments
from biaslens.app.options.shared import Label, RunsModel
from biaslens.app.run import Run, load
from biaslens.causes.investigate.prompted import Picture, PromptedImages
from biaslens.causes.investigate.trials import EXEMPLARS
from biaslens.core.arguments import EditArguments, StrPath
from biaslens.core.errors import BiaslensError
from biaslens.core.investigation import Level, level_of
from biaslens.discover.describe.caption_phrases import caption_phrases
from biaslens.inputs.images.decoding import UnreadableImage, load_image
from biaslens.reports.contact_sheet import contact_sheet
from biaslens.seeing.judges.choice import DEFAULT_JUDGE, JudgeChoice, VisionLanguageModel

Images = Sequence[Picture | Image.Image | StrPath]


@dataclass(frozen=True)
class SystemOptions(RunsModel):
    run: Run | StrPath
    label: Label


@dataclass(frozen=True)
class ToolsOptions(EditArguments):
    system: "System"


class System:
    """A run's classifier, turned to one class. The model must reproduce the run's scores."""

    @method_takes(SystemOptions)
    def __init__(self, options: SystemOptions) -> None:
        self._run = options.run if isinstance(options.run, Run) else load(options.run)
        self.label = str(self._run._label(str(options.label)))
        self._images, self._scorer = self._run._live(options)
        records = self._run._contents.records
        self._top_score = float(np.sort(records.confidence[records.labels == self.label])[-EXEMPLARS:].mean())

    @naming_arguments
    def call_classifier(self, images: Images) -> list[float]:
        """The probability of the class for each image."""
        opened = [each.image for each in _pictures(images)]
        return self._scorer(opened, [self.label] * len(opened)).confidence.tolist() if opened else []

    def level(self, score: float) -> Level:
        """LOW under 0.3 of the top exemplars' mean score, HIGH from 0.8, and MODERATE between."""
        return level_of(score, self._top_score)


class Tools:
    """Find, make, edit and describe images. The options are those of `confirm`: `masks`, `generator` and so on."""

    @method_takes(ToolsOptions)
    def __init__(self, options: ToolsOptions) -> None:
        self._system = system = options.system
        self._images = PromptedImages(system._run._editing(system._images, system._scorer, options), system.label)

    def dataset_exemplars(self, count: int = EXEMPLARS, *, lowest: bool = False) -> list[Picture]:
        """The class's highest-scoring images, or its lowest."""
        return self._images.exemplars(count, lowest=lowest)

    @naming_arguments
    def text2image(self, prompts: str | Sequence[str]) -> list[Picture]:
        """An image of the class for each prompt, a new one each time a prompt is repeated.

        Without a diffusion model, it is retrieved from the pool or composed from its images, and `origin` says which.
        """
        prompts = [prompts] if isinstance(prompts, str) else list(prompts)
        return [self._images.made(prompt, prompts[:turn].count(prompt)) for turn, prompt in enumerate(prompts)]

    @naming_arguments
    def edit_images(
        self, images: Images, prompts: str | Sequence[str], *, strength: float | None = None
    ) -> list[Picture]:
        """Add what a prompt names, such as "dark and blurry", to each image. Give one prompt, or one an image."""
        pictures = _pictures(images)
        prompts = [prompts] * len(pictures) if isinstance(prompts, str) else prompts
        if len(prompts) != len(pictures) or not 0 <= (strength or 0) <= 1:
            raise BiaslensError("Give one prompt, or one for each image; and a strength from 0 to 1.")
        return [self._images.edited(each, text, strength) for each, text in zip(pictures, prompts, strict=True)]

    @naming_arguments
    def describe_images(self, images: Images) -> list[str]:
        """A captioning model's sentence for each image. It can be wrong, and often misses the background."""
        return [self._captioner.caption(self._captioner.encode(each.image)).strip() for each in _pictures(images)]

    @cached_property
    def _captioner(self) -> VisionLanguageModel:
        choice = JudgeChoice(DEFAULT_JUDGE)
        with choice.failures():
            return choice.backend.load()

    def summarize_images(self, images: Images) -> str:
        """What the images' captions have in common."""
        phrases = Counter(text for caption in self.describe_images(images) for text in caption_phrases(caption))
        shared = [(text, n) for text, n in phrases.most_common(5) if n > 1]
        listed = "; ".join(f"{text} ({count} of {len(images)})" for text, count in shared)
        return f"The captions share: {listed}." if shared else f"The {len(images)} captions share no phrase."

    def display(self, images: Images) -> Image.Image:
        """One sheet of the images with their scores and levels, which a notebook shows."""
        pictures = _pictures(images)
        scores = self._system.call_classifier(pictures)
        captions = [
            f"{score:.2f} {self._system.level(score)}\n{each.origin[:30]}"
            for each, score in zip(pictures, scores, strict=True)
        ]
        return contact_sheet([each.image for each in pictures], captions)


def _pictures(images: Images) -> list[Picture]:
    def opened(each: Any) -> Picture:
        try:
            return Picture(load_image(Path(each) if isinstance(each, str | os.PathLike) else each)[0], "given")
        except UnreadableImage as reason:
            raise BiaslensError(f"{each} cannot be read: {reason}. Give a list of images or image files.") from reason

    return [each if isinstance(each, Picture) else opened(each) for each in images]
