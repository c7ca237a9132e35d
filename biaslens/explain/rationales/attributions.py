"""Attributions from a live model: for the words of a text classifier, or the pixels of an image classifier."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from biaslens.core.console import progress
from biaslens.core.devices import best_device
from biaslens.core.errors import BiaslensError, explained, listing
from biaslens.core.hub import cached_first, require_tokenizer_files
from biaslens.explain.saliency import GradCam, occlusion_map
from biaslens.inputs.rationales import Annotation, read_attributions, resized
from biaslens.inputs.scores.classes import ClassMap
from biaslens.models.options import ModelOptions
from biaslens.models.scorer import Scorer
from biaslens.models.specs import classifier_of, doubts_of


def all_attributions(
    marks: Sequence[Annotation], files: Sequence[str], models: Sequence[Any], method: str, given: ModelOptions
) -> dict[str, dict[str, np.ndarray]]:
    """Under a name for each file and each live model, the attributions of each item."""
    stems = [Path(file).stem for file in files]
    scores = {
        stem if stems.count(stem) == 1 else file: read_attributions(Path(file), marks)
        for stem, file in zip(stems, files, strict=True)
    }
    for number, each in enumerate(models, 1):
        spec = os.fspath(each) if isinstance(each, str | os.PathLike) else None
        if marks[0].tokens:
            scores[f"{spec} ({method})"] = word_attributions(spec or "", method, marks)
        else:
            name = spec or f"model {number}"
            classifier = classifier_of(each, given)
            for doubt in doubts_of(classifier):
                raise BiaslensError(f"{given.weights or name}: {doubt.problem} {doubt.remedy}")
            scores[name] = pixel_attributions(classifier, name, given.classes, marks)
    return scores


def word_attributions(spec: str, method: str, annotations: Sequence[Annotation]) -> dict[str, np.ndarray]:
    """For each item, a score for each word: the sum of its pieces'. Words past the model's length get 0."""
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    def load() -> tuple[Any, Any, Any]:
        require_tokenizer_files(spec)
        model, report = AutoModelForSequenceClassification.from_pretrained(
            spec, dtype=torch.float32, attn_implementation="eager", output_loading_info=True, trust_remote_code=False
        )
        return model, report, AutoTokenizer.from_pretrained(spec, add_prefix_space=True, trust_remote_code=False)

    with explained(f'The model "{spec}" cannot be loaded', "For words, give a Hugging Face text classifier."):
        model, report, tokenizer = cached_first(load)
    if untrained := sorted(report["missing_keys"]):
        raise BiaslensError(f'"{spec}" has no weights for {listing(untrained, 2)}. Give a trained text classifier.')
    model = model.to(best_device()).eval().requires_grad_(False)
    texts = {each.item: each.tokens for each in annotations}
    longest = min(tokenizer.model_max_length, getattr(model.config, "max_position_embeddings", 512))
    found = {}
    with (
        explained(f'The model "{spec}" failed', "Try the other --method."),
        progress("Attributing", len(texts)) as advance,
    ):
        for item, words in texts.items():
            inputs = tokenizer(
                words, is_split_into_words=True, truncation=True, max_length=longest, return_tensors="pt"
            )
            pieces = (_rollout if method == "rollout" else _gradient)(model, dict(inputs.to(model.device)))
            owners = np.array([-1 if word is None else word for word in inputs.word_ids()])
            found[item] = np.bincount(owners[owners >= 0], pieces.cpu().numpy()[owners >= 0], len(words))
            advance(1)
    return found


def _rollout(model: Any, inputs: dict[str, Any]) -> Any:
    """The attention that reaches the classifying token through all layers and their skip connections."""
    import torch

    flow = identity = torch.eye(inputs["input_ids"].shape[1], device=model.device)
    for attention in model(**inputs, output_attentions=True).attentions:
        flow = (attention[0].mean(dim=0) + identity) / 2 @ flow
    causal = not flow[0, 1:].any()  # a decoder classifies by its last token
    return flow[-1 if causal else 0]


def _gradient(model: Any, inputs: dict[str, Any]) -> Any:
    """The size of gradient times input, for the predicted class."""
    import torch

    vectors = model.get_input_embeddings()(inputs.pop("input_ids")).requires_grad_()
    [slope] = torch.autograd.grad(model(inputs_embeds=vectors, **inputs).logits.max(), vectors)
    return (slope * vectors.detach())[0].norm(dim=-1)


def pixel_attributions(
    model: Any, name: str, classes: Sequence[str] | None, annotations: Sequence[Annotation]
) -> dict[str, np.ndarray]:
    scorer = Scorer(model, name, [], classes, ClassMap(), "unlabelled")
    cam = GradCam.of(model)
    found = {}

    def saliency(image: Image.Image) -> np.ndarray:
        if cam:
            return cam([image])[0]
        [label] = np.asarray(scorer([image], [""]).predicted)
        return occlusion_map(image, lambda images: scorer(images, [label] * len(images)).confidence)

    firsts = {each.item: each for each in reversed(annotations)}
    with progress("Attributing", len(firsts)) as advance:
        for item, each in firsts.items():
            found[item] = resized(saliency(each.picture()), each.marked.shape)
            advance(1)
    return found
