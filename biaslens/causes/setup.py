"""Build the parts that `confirm`, `investigate` and `repair` edit images with, before any slow work."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from biaslens.causes.attributes.maker import PairMaker
from biaslens.causes.engine.checks import PairChecks
from biaslens.causes.engine.estimator import Estimator
from biaslens.causes.masks import MaskChecks
from biaslens.causes.people import differing_traits
from biaslens.core.arguments import EditArguments, several
from biaslens.core.errors import BiaslensError
from biaslens.core.store import Contents
from biaslens.edits.attributes import AttributeSpace
from biaslens.edits.detector import AttributeDetector
from biaslens.edits.diffusion import Diffusion, offer_recommended
from biaslens.edits.editors import Editors
from biaslens.edits.generator import Edit, Editor, Generator, Job, Photometric, UsersGenerator
from biaslens.edits.own import OwnEdits
from biaslens.edits.scene_swap import SceneSwap
from biaslens.edits.sources import SourceImages
from biaslens.embeddings.bank import CAPTIONS_FILE, check_width, load_bank
from biaslens.embeddings.cache import CachedEncoder
from biaslens.embeddings.encoders import NamedEncoder
from biaslens.embeddings.people import SKIN, Trait
from biaslens.embeddings.vocabulary import shipped_captions
from biaslens.inputs.captions import read_captions
from biaslens.inputs.pools.run_images import RunImages
from biaslens.models.scorer import Scorer
from biaslens.seeing.detector import Detector
from biaslens.seeing.judge import Judge


@dataclass(frozen=True)
class Editing:
    """The parts with which one command edits a run's images."""

    sources: SourceImages
    attributes: AttributeSpace
    detector: AttributeDetector
    pair_maker: PairMaker
    estimator: Estimator
    masks: MaskChecks
    alpha: float
    traits: dict[str, set[Trait]]  # by slice, those in which its people differ from the rest of their class


def generators_given(given: Any) -> list[str | Generator]:
    found: list[str | Generator] = []
    for each in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
        each = os.fspath(each) if isinstance(each, os.PathLike) else each
        if not isinstance(each, str | Generator):
            raise BiaslensError(
                f"The generator is of type {type(each).__name__}. Give a name, or an object with all that "
                "biaslens.Generator has. A plain function from an image to an image goes in edits=."
            )
        if each not in found:
            found.append(each)
    return found


def set_up_editing(
    contents: Contents,
    images: RunImages,
    scorer: Scorer,
    encoder: NamedEncoder,
    options: EditArguments,
    judge: Judge | None = None,
) -> Editing:
    audit = contents.audit
    records = contents.records
    slice_names = [name for found in audit.slices for name in found.names]
    captions = [*shipped_captions(), *read_captions(CAPTIONS_FILE)]
    own = OwnEdits(options.edits or {}, options.edit, options.overlay)
    space = AttributeSpace(
        Path(options.attributes) if options.attributes else None, captions, slice_names, own.attributes
    )
    forbidden = space.forbidden(several(options.forbid))

    sources = SourceImages(records, images, options.masks, audit.provenance.seed, audit.titles)
    if options.masks:
        sources.mask(0)  # a folder of unusable masks fails now
    for attribute in own.attributes:  # and so does a function that cannot edit
        own.apply(Job(0, str(records.labels[0]), 0), sources.image(0), [Edit(attribute, 1)])

    cached = CachedEncoder(encoder)
    bank = load_bank(cached, [caption for attribute in space for caption in attribute.captions])
    check_width(cached, bank.vectors, records.embeddings)
    seeing = Detector(records, bank, cached, audit.titles, contents.regions)
    detector = AttributeDetector(seeing, space)

    built_in: dict[str, Editor] = {each.name: each for each in (Photometric(), SceneSwap(sources, detector))}
    names = generators_given(options.generator)
    if not names:
        offer_recommended()
        names = list(built_in)
    titles = {each.label: each.title for each in audit.classes if each.title}
    generators = [
        built_in.get(each) or Diffusion(each, sources, options, titles)
        if isinstance(each, str)
        else UsersGenerator(each)
        for each in names
    ]

    traits = {found.id: differing_traits(found, records, bank) for found in audit.slices}
    skin_tone_labels = {found.label for found in audit.slices if SKIN in traits[found.id]}
    estimator = Estimator(records, scorer, PairChecks(records, cached, judge, sources.word))
    editors = Editors([own, *generators], sources)
    pair_maker = PairMaker(sources, detector, editors, estimator, forbidden, skin_tone_labels)
    masks = MaskChecks(sources, seeing)
    return Editing(sources, space, detector, pair_maker, estimator, masks, audit.provenance.alpha, traits)
