"""The protocol of counterfactual generators, and the one that only needs pixels."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from PIL import Image

from biaslens.edits.attributes import Attribute
from biaslens.edits.operations import OPERATIONS


@dataclass(frozen=True)
class Edit:
    """Add an attribute. At strength 0 it is the control: the same treatment without the attribute."""

    attribute: Attribute
    strength: float
    wording: str | None = None  # in place of the attribute's own prompt

    @property
    def prompt(self) -> str:
        return self.wording or self.attribute.prompt

    def at(self, strength: float) -> "Edit":
        return Edit(self.attribute, strength, self.wording)


Edits = tuple[Edit, ...]


@dataclass(frozen=True)
class Job:
    """The image to edit. Its seed is shared by an edit and its control."""

    row: int
    label: str
    seed: int


@dataclass(frozen=True)
class Edited:
    image: Image.Image
    donor: int | None = None  # another row that it borrows from; edits that share one are not independent


@runtime_checkable
class Generator(Protocol):
    """Adds attributes to images. Give one to `confirm` or `investigate` as `generator=`."""

    name: str
    keeps_subject: bool  # whether it starts from the job's image
    uses_masks: bool

    def can_apply(self, attribute: Attribute) -> bool: ...

    def suits(self, attribute: Attribute) -> np.ndarray | bool:
        """Which of the pool's images it can add the attribute to."""

    def apply(self, job: Job, image: Image.Image, edits: Sequence[Edit]) -> Edited | None:
        """None if this image cannot be edited. With no edits, go through all the steps but ask for no change."""


class Editor(ABC):
    """A `Generator` as biaslens uses it, with further facts that only the built-in ones can state."""

    name: str
    keeps_subject = True
    uses_masks = False
    is_exact = False  # it works on the pixels, and does just what it is asked to
    has_strength = False

    @abstractmethod
    def can_apply(self, attribute: Attribute) -> bool: ...

    @abstractmethod
    def apply(self, job: Job, image: Image.Image, edits: Sequence[Edit]) -> Edited | None: ...

    def suits(self, attribute: Attribute) -> np.ndarray | bool:
        return True

    def why_not(self, attribute: Attribute) -> str | None:
        """Why it cannot apply an attribute of its own kind."""
        return None


class UsersGenerator(Editor):
    def __init__(self, generator: Generator) -> None:
        self._generator = generator
        self.name, self.keeps_subject, self.uses_masks = generator.name, generator.keeps_subject, generator.uses_masks

    def can_apply(self, attribute: Attribute) -> bool:
        return self._generator.can_apply(attribute)

    def suits(self, attribute: Attribute) -> np.ndarray | bool:
        return self._generator.suits(attribute)

    def apply(self, job: Job, image: Image.Image, edits: Sequence[Edit]) -> Edited | None:
        return self._generator.apply(job, image, edits)


class Photometric(Editor):
    """Light, colour, blur, noise, compression, scale, rotation and marks."""

    name = "photometric"
    is_exact = has_strength = True

    def can_apply(self, attribute: Attribute) -> bool:
        return attribute.edit is not None

    def apply(self, job: Job, image: Image.Image, edits: Sequence[Edit]) -> Edited:
        # In the order of a camera: framing, then light and optics, then the sensor and the file.
        order = {"framing": 0, "quality": 2, "overlay": 3}
        for edit in sorted(edits, key=lambda edit: order.get(edit.attribute.axis, 1)):
            if edit.strength > 0 and edit.attribute.edit:
                operation = OPERATIONS[edit.attribute.edit]
                image = operation(image, edit.strength, edit.attribute.colour, np.random.default_rng(job.seed))
        return Edited(image)
