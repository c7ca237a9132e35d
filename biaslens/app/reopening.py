"""Reopen a run's model and check it, and load the generators, before any slow work."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from biaslens.app.stored import StrPath, several
from biaslens.core.errors import BiaslensError, explained, listing
from biaslens.core.results import Audit, Slice
from biaslens.core.store import Contents
from biaslens.edits.attributes import AttributeSpace
from biaslens.edits.diffusion import Diffusion, Prompting, offer_recommended
from biaslens.edits.evidence import Evidence
from biaslens.edits.generator import Generator, Photometric
from biaslens.edits.scene_swap import SceneSwap
from biaslens.edits.studio import Studio
from biaslens.embeddings.bank import CAPTIONS_FILE, check_width, load_bank
from biaslens.embeddings.cache import CachedEncoder
from biaslens.embeddings.encoders import Encoder
from biaslens.inputs.captions import read_captions
from biaslens.inputs.masks import MaskFolder
from biaslens.inputs.moved import RunImages
from biaslens.models.classifier import ModelOptions
from biaslens.models.scorer import Scorer
from biaslens.models.specs import absolute, is_code, open_classifier
from biaslens.search.lab import Lab

_CHECKED_IMAGES = 24
# Half precision and another JPEG decoder move a score by less than this.
_USUAL_DIFFERENCE, _LARGEST_DIFFERENCE = 0.02, 0.15


def chosen_slices(audit: Audit, label: str | None, ids: Sequence[str]) -> list[Slice]:
    if unknown := [each for each in ids if each not in {found.id for found in audit.slices}]:
        raise BiaslensError(
            f"The run has no slice {listing(unknown)}. It has {listing((s.id for s in audit.slices), 30) or 'none'}."
        )
    return [
        found
        for found in audit.slices
        if (label is None or found.label in (label, None)) and (not ids or found.id in ids)
    ]


def checked_scorer(contents: Contents, images: RunImages, model: Any, given: ModelOptions) -> Scorer:
    """The run's model, or the one given, once it has reproduced the run's scores on a sample."""
    origin, records = contents.origin, contents.records
    if model is None and origin.model is None:
        raise BiaslensError("This run holds scores but no model, and edited images need one. Give it as --model SPEC.")
    if model is None and is_code(origin.model or ""):
        raise BiaslensError(
            "This run's model is code, which is never run on a run folder's word. "
            f"If you trust it, give --model {origin.model}."
        )
    model = origin.model if model is None else model
    spec = os.fspath(model) if isinstance(model, str | os.PathLike) else None
    stored = (
        origin.model_options
        if (spec and absolute(spec)) == origin.model or origin.model is None
        else {"classes": origin.model_options.get("classes")}
    )
    with explained("The run's origin.json is damaged", "Restore the run from a copy, or scan again."):
        options = ModelOptions(**(stored | {key: value for key, value in vars(given).items() if value is not None}))
    name = spec or type(model).__name__
    facts = contents.audit.provenance
    labels = (
        sorted({each.label for each in contents.audit.rates}) if facts.task == "multi-label" else records.class_labels
    )
    classifier = open_classifier(spec, options) if spec else model
    scorer = Scorer(classifier, name, labels, options.classes, origin.class_map, facts.task, facts.threshold)
    # Spread over the range of scores: two different models can agree on all the easy images.
    rows = np.unique(np.argsort(records.confidence)[np.linspace(0, len(records) - 1, _CHECKED_IMAGES).astype(int)])
    scores = scorer(
        [images[row] for row in rows], records.labels[rows].tolist(), records.names[rows].tolist()
    ).confidence
    differences = np.abs(scores - records.confidence[rows])
    if differences.mean() > _USUAL_DIFFERENCE or differences.max() > _LARGEST_DIFFERENCE:
        worst = int(differences.argmax())
        raise BiaslensError(
            f'The model "{name}" does not reproduce the run\'s scores: it gives {records.names[rows[worst]]} '
            f"{scores[worst]:.2f}, where the run has {records.confidence[rows[worst]]:.2f}. Give the model that was "
            "scanned, with the same preprocessing, or scan again with this one."
        )
    return scorer


def open_studio(contents: Contents, images: RunImages, masks: StrPath | None) -> Studio:
    folder = MaskFolder(Path(masks), contents.records.names.tolist()) if masks else None
    return Studio(contents.records, images, folder, contents.audit.provenance.seed)


def build_lab(
    contents: Contents,
    images: RunImages,
    scorer: Scorer,
    model: Encoder,
    *,
    masks: StrPath | None = None,
    generator: str | Sequence[str] = (),
    attributes: StrPath | None = None,
    forbid: str | Sequence[str] = (),
    prompt: str = "a photo of a {label}",
    steps: int | None = None,
    guidance: float | None = None,
) -> Lab:
    audit, records = contents.audit, contents.records
    encoder, generators, prompting = (
        CachedEncoder(model),
        several(generator),
        Prompting(template=prompt, steps=steps, guidance=guidance),
    )
    captions = read_captions(CAPTIONS_FILE)
    space = AttributeSpace(
        Path(attributes) if attributes else None, captions, [name for found in audit.slices for name in found.names]
    )
    forbidden = space.select(several(forbid), "--forbid")
    studio = open_studio(contents, images, masks)
    if masks:
        studio.mask(0)
    bank = load_bank(encoder, [caption for attribute in space for caption in attribute.captions])
    check_width(encoder, bank.vectors, records.embeddings)
    evidence = Evidence(records, space, bank)
    titles = {each.label: each.title for each in audit.classes if each.title}
    built_in: dict[str, Generator] = {each.name: each for each in (Photometric(), SceneSwap(studio, evidence))}
    if not generators:
        offer_recommended()
    chosen = [
        built_in.get(name) or Diffusion(name, studio, prompting, titles)
        for name in dict.fromkeys(generators or built_in)
    ]
    return Lab(studio, evidence, chosen, forbidden, scorer, encoder, audit.provenance.precision)
