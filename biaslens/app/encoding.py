"""Which encoder does what in a scan."""

from dataclasses import dataclass, field, replace
from typing import Any

from biaslens.core.errors import BiaslensError
from biaslens.core.regions import MOST_IMAGES
from biaslens.embeddings.bank import Bank, bank_for, load_bank
from biaslens.embeddings.cache import CachedEncoder
from biaslens.embeddings.encoders import DEFAULT_ENCODER, ImageEncoder, NamedEncoder, is_image_only, open_encoder
from biaslens.embeddings.own import OwnEncoder
from biaslens.inputs.captions import Caption
from biaslens.inputs.intake import Intake


@dataclass(frozen=True)
class Encoding:
    name: str | None = None
    encoder: CachedEncoder | None = None  # for the images; None where the embeddings were given
    for_texts: CachedEncoder | None = None
    bank: Bank | None = None
    notes: list[str] = field(default_factory=list)
    own: OwnEncoder | None = None  # the user's object, which a run folder cannot keep
    finder_name: str | None = None  # of an image-only encoder, in whose space the slices are found
    finder: CachedEncoder | None = None  # None where the given embeddings are its own


def choose_encoding(
    intake: Intake, given: Any, precision: str, captions: list[Caption], sample: int | None
) -> Encoding:
    """The encoders for a name, an object or None. An image-only one finds the slices, and another names them."""
    own = None if isinstance(given, str | None) else OwnEncoder(given)
    name = own.name if own else given or intake.encoder
    image_only = not own.has_texts if own else bool(name and is_image_only(name))
    windows = min(sample or len(intake.pool), len(intake.pool)) <= MOST_IMAGES
    if not (image_only and intake.pool.sources):
        return replace(_for_both(intake, own, name, precision, captions, windows), own=own)
    if intake.vectors is not None and intake.encoder in (None, name):
        naming = _for_both(replace(intake, vectors=None), None, None, precision, captions, windows)
        return replace(naming, finder_name=name)
    finder = own or ImageEncoder(str(name), "auto" if precision == "int8" else precision)
    naming = _for_both(intake, None, intake.encoder, precision, captions, windows)
    return replace(naming, finder_name=name, finder=CachedEncoder(finder))


def _for_both(
    intake: Intake, own: OwnEncoder | None, name: str | None, precision: str, captions: list[Caption], windows: bool
) -> Encoding:
    encoder: NamedEncoder = own or open_encoder(name or DEFAULT_ENCODER, precision)
    if intake.vectors is None:
        if intake.pool.sources is None:
            return Encoding(notes=["Without images or embeddings, only the known groups were tested."])
        cached = CachedEncoder(encoder, windows=windows)
        return Encoding(cached.name, cached, cached, load_bank(cached, captions))
    if intake.encoder and intake.encoder != name and not own:
        raise BiaslensError(
            f'The embeddings were made by "{intake.encoder}", not "{name}". Leave out --encoder or --embeddings.'
        )
    if name == DEFAULT_ENCODER and precision == "auto":
        encoder = open_encoder(name, "int8")  # a few hundred texts take less time than importing torch to seek a GPU
    bank, notes = bank_for(own or name, intake.vectors, captions)
    return Encoding(name, None, CachedEncoder(encoder, windows=True) if bank else None, bank, notes)
