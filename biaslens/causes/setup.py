"""Build the parts that `confirm`, `investigate` and `repair` edit images with, before any slow work."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from biaslens.causes.experiment import Experimenter
from biaslens.causes.pairs import PairMaker
from biaslens.core.arguments import StrPath, several
from biaslens.core.store import Contents
from biaslens.edits.attributes import AttributeSpace
from biaslens.edits.detector import AttributeDetector
from biaslens.edits.diffusion import Diffusion, Prompting, offer_recommended
from biaslens.edits.generator import Generator, Photometric
from biaslens.edits.scene_swap import SceneSwap
from biaslens.edits.sources import SourceImages
from biaslens.embeddings.bank import CAPTIONS_FILE, check_width, load_bank
from biaslens.embeddings.cache import CachedEncoder
from biaslens.embeddings.encoders import Encoder
from biaslens.embeddings.vocabulary import shipped_captions
from biaslens.inputs.captions import read_captions
from biaslens.inputs.pools.run_images import RunImages
from biaslens.models.scorer import Scorer


@dataclass(frozen=True)
class Editing:
    """The parts of one command. Its entry point unpacks this, and passes on only what each class needs."""

    sources: SourceImages
    attributes: AttributeSpace
    detector: AttributeDetector
    encoder: CachedEncoder
    pair_maker: PairMaker
    experimenter: Experimenter


def set_up_editing(
    contents: Contents,
    images: RunImages,
    scorer: Scorer,
    encoder: Encoder,
    *,
    masks: StrPath | None = None,
    generator: str | Sequence[str] = (),
    attributes: StrPath | None = None,
    forbid: str | Sequence[str] = (),
    prompt: str = "a photo of a {label}",
    steps: int | None = None,
    guidance: float | None = None,
) -> Editing:
    audit = contents.audit
    records = contents.records
    slice_names = [name for found in audit.slices for name in found.names]
    captions = [*shipped_captions(), *read_captions(CAPTIONS_FILE)]
    space = AttributeSpace(Path(attributes) if attributes else None, captions, slice_names)
    forbidden = space.select(several(forbid), "--forbid")

    sources = SourceImages(records, images, masks, audit.provenance.seed)
    if masks:
        sources.mask(0)  # a folder of unusable masks fails now

    cached = CachedEncoder(encoder)
    bank = load_bank(cached, [caption for attribute in space for caption in attribute.captions])
    check_width(cached, bank.vectors, records.embeddings)
    detector = AttributeDetector(records, space, bank)

    built_in: dict[str, Generator] = {each.name: each for each in (Photometric(), SceneSwap(sources, detector))}
    names = several(generator)
    if not names:
        offer_recommended()
        names = list(built_in)
    prompting = Prompting(template=prompt, steps=steps, guidance=guidance)
    titles = {each.label: each.title for each in audit.classes if each.title}
    generators = [built_in.get(name) or Diffusion(name, sources, prompting, titles) for name in dict.fromkeys(names)]

    pair_maker = PairMaker(sources, detector, generators, forbidden, scorer, cached)
    experimenter = Experimenter(pair_maker, sources, detector, cached, audit.provenance.precision)
    return Editing(sources, space, detector, cached, pair_maker, experimenter)
