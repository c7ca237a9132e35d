"""Names that a language model proposes from a slice's pictures. They are checked like any other phrase."""

from collections.abc import Callable
from typing import Annotated

import msgspec
import numpy as np
from PIL import Image

from biaslens.core.console import log
from biaslens.core.errors import BiaslensError
from biaslens.core.vectors import strided
from biaslens.discover.describe.phrases import FREE_WORDS
from biaslens.embeddings.people import speaks_of_a_trait
from biaslens.inputs.captions import Caption
from biaslens.models.endpoint import Endpoint, declared_tool, picture_parts, text_part
from biaslens.pipeline.thumbnails import thumbnail

# Further phrases from a model that sees the pictures, given the class, the members' rows and those of the rest.
Suggest = Callable[[str, np.ndarray, np.ndarray], list[Caption]]

_INSIDE = 8
_OUTSIDE = 4
_MOST_PHRASES = 5
_LONGEST = 60
_BRIEF = (
    "The pictures are of the class {label}. Say what most of those inside a group show, and those outside it do not. "
    'Call propose_names with up to {count} short, literal phrases that could follow the class, such as "on a sofa" or '
    '"with a ruler". Say nothing of gender, age, race or skin, and make no diagnosis.'
)


class _Names(msgspec.Struct):
    """Phrases that are true of the pictures inside the group."""

    phrases: Annotated[list[str], msgspec.Meta(min_length=1)]


class Suggestions:
    """A `Suggest` that asks an endpoint. After a failure it proposes nothing more, and `notes` says so."""

    def __init__(self, endpoint: Endpoint, image: Callable[[int], Image.Image]) -> None:
        self._endpoint = endpoint
        self._image = image
        self.notes: list[str] = []

    def __call__(self, label: str, members: np.ndarray, rest: np.ndarray) -> list[Caption]:
        if self.notes:
            return []
        parts = [text_part(_BRIEF.format(label=msgspec.json.encode(label).decode(), count=_MOST_PHRASES))]
        try:
            for side, rows in (("inside", strided(members, _INSIDE)), ("outside", strided(rest, _OUTSIDE))):
                for row in rows:
                    parts += picture_parts(side, thumbnail(self._image(row)))
            tools = [declared_tool("propose_names", _Names)]
            reply = self._endpoint.complete([{"role": "user", "content": parts}], tools)
        except BiaslensError as error:
            log.warning("%s", error)
            self.notes.append("The language model could not be used, so not every slice has its proposals.")
            return []
        phrases = []
        for _, arguments in reply.calls if reply else []:
            try:
                phrases += msgspec.json.decode(arguments, type=_Names).phrases
            except msgspec.DecodeError as error:
                log.warning("A reply of the language model could not be used: %s", error)
        texts = [" ".join(self._endpoint.scrubbed(phrase).split()) for phrase in phrases]
        usable = [text for text in texts if 0 < len(text) <= _LONGEST and not speaks_of_a_trait(text)]
        return [Caption(text, axis=FREE_WORDS) for text in dict.fromkeys(usable)][:_MOST_PHRASES]
