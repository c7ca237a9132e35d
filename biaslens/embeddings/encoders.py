"""Image-and-text encoders: one protocol, with back ends for transformers and open_clip."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import numpy as np
from PIL import Image

from biaslens.core.devices import BackOff, best_device, has_bfloat16, on_device, on_threads
from biaslens.core.errors import BiaslensError, explained, listing
from biaslens.core.hub import cached_first, model_file, require_tokenizer_files, revision
from biaslens.core.vectors import unit
from biaslens.embeddings.compiled import RECIPE, CompiledEncoder, compiled_family
from biaslens.embeddings.own import OBJECT
from biaslens.embeddings.windows import window_masks

DEFAULT_ENCODER = "google/siglip-base-patch16-224"

_REMEDY = (
    "Check the name and the network. --encoder takes a CLIP, SigLIP or image-only model for transformers (org/name or "
    "a folder), or an open_clip model (hf-hub:org/name, local-dir:FOLDER or ARCH:TAG)."
)


@runtime_checkable
class NamedEncoder(Protocol):
    """Maps images and texts into one space. Both methods return a unit vector a row."""

    name: str

    @property
    def precision(self) -> str:
        """A `Precision` other than "auto"."""

    @property
    def fingerprint(self) -> str:
        """The cache's key, which changes whenever the vectors would. If it is empty, nothing is cached."""

    def embed_images(self, images: Sequence[Image.Image]) -> np.ndarray: ...

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray: ...


def open_encoder(name: str, precision: str = "auto") -> NamedEncoder:
    """The encoder of that name. Its weights load on first use, so a fully cached scan never loads them."""
    if name.startswith(OBJECT):
        raise BiaslensError(
            f"The run's encoder was a Python object ({name.removeprefix(OBJECT)}), which a run folder cannot keep. "
            "Open the run with biaslens.load(run, encoder=that_object)."
        )
    return (OpenClipEncoder if _is_open_clip(name) else TransformersEncoder)(name, precision)


def _is_open_clip(name: str) -> bool:
    return ":" in os.path.splitdrive(name)[1]


def is_image_only(name: str) -> bool:
    """Whether it is a transformers model without a text tower. False if its configuration is not at hand."""
    if name != DEFAULT_ENCODER and not _is_open_clip(name):
        with suppress(Exception):  # loading the model reports the cause
            config = json.loads(cached_first(lambda: model_file(name, "config.json")).read_bytes())
            return not any("text" in key for key in config) and config.get("model_type") not in ("clip", "siglip")
    return False


class _Encoder:
    """What the back ends share: lazy loading, the choice of precision, and the device."""

    def __init__(self, name: str, precision: str) -> None:
        self.name = name
        self._wanted = precision
        self._batches = BackOff()

    @cached_property
    def precision(self) -> str:
        if self._wanted not in ("auto", "int8"):
            return self._wanted
        if self._wanted == "auto" and best_device() != "cpu":
            return "fp16"
        with self._explained():
            # What quantising costs has been measured for SigLIP alone, so CLIP gets it only when asked.
            if (family := self._compiled_family()) and (family == "siglip" or self._wanted == "int8"):
                return "int8"
        if self._wanted == "int8":
            raise BiaslensError(
                f'--precision int8 takes a SigLIP or CLIP model.safetensors, and "{self.name}" has none. Leave it out.'
            )
        return "bf16" if has_bfloat16() else "fp32"

    @cached_property
    def fingerprint(self) -> str:
        path = {"fp32": "", "int8": f"+int8.{RECIPE}"}.get(self.precision, f"+{self.precision}")
        with self._explained():
            return f"{self.name}@{cached_first(self._revision)}{path}"

    def embed_images(self, images: Sequence[Image.Image]) -> np.ndarray:
        return self.embed_windows(images)[:, 0]

    def embed_windows(self, images: Sequence[Image.Image]) -> np.ndarray:
        """For each image its own vector, and then, if `has_windows`, those of its windows."""
        if self.precision == "int8":
            with self._explained():
                return unit(self._compiled.images(images))
        vectors = self._run(self._image_features, list(images))
        return vectors.reshape(len(images), -1, vectors.shape[-1])

    @cached_property
    def has_windows(self) -> bool:
        """Whether it is a SigLIP, whose pooling by attention can be confined to a part of the image."""
        with self._explained():
            return self._compiled_family() == "siglip"

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        # SigLIP's tokenizer deletes punctuation, which would turn "close-up" into "closeup".
        texts = [text.replace("_", " ").replace("-", " ") for text in texts]
        if self.precision == "int8":
            with self._explained():
                if self._compiled.has_texts:
                    return unit(self._compiled.texts(texts))
        return self._run(self._text_features, texts)

    def _run(self, tower: Any, items: list[Any]) -> np.ndarray:
        import torch

        parts = self._parts
        half = {"fp16": torch.float16, "bf16": torch.bfloat16}.get(self.precision)
        kind = torch.device(best_device()).type
        with torch.inference_mode(), torch.autocast(kind, half) if half else nullcontext():
            return unit(self._batches.run(lambda batch: tower(parts, batch).float().cpu().numpy(), items))

    @cached_property
    def _compiled(self) -> CompiledEncoder:
        return CompiledEncoder(self.name, self.fingerprint)

    @cached_property
    def _parts(self) -> tuple[Any, ...]:
        with self._explained():
            model, *others = cached_first(self._load)
            is_half = self.precision == "fp16" and best_device().startswith("cuda")
            return (model.half() if is_half else model).to(best_device()).eval(), *others

    def _compiled_family(self) -> str | None:
        return None

    def _explained(self) -> Any:
        return explained(f'The encoder "{self.name}" cannot be loaded', _REMEDY)

    def _revision(self) -> str:
        return revision(self.name, "config.json")

    def _load(self) -> tuple[Any, ...]:
        raise NotImplementedError

    def _image_features(self, parts: tuple[Any, ...], images: list[Image.Image]) -> Any:
        raise NotImplementedError

    def _text_features(self, parts: tuple[Any, ...], texts: list[str]) -> Any:
        raise NotImplementedError


class TransformersEncoder(_Encoder):
    """A CLIP-like model from the Hugging Face hub or a local folder."""

    def _compiled_family(self) -> str | None:
        return compiled_family(self.name)

    def _load(self) -> tuple[Any, ...]:
        import torch
        from transformers import AutoModel, AutoProcessor

        model = AutoModel.from_pretrained(self.name, dtype=torch.float32, trust_remote_code=False)
        if not hasattr(model, "get_text_features"):
            raise BiaslensError(f'The encoder "{self.name}" has no text tower, so it cannot name slices. {_REMEDY}')
        require_tokenizer_files(self.name)
        return model, AutoProcessor.from_pretrained(self.name, trust_remote_code=False)

    def _image_features(self, parts: tuple[Any, ...], images: list[Image.Image]) -> Any:
        model, processor = parts
        if self._takes_bytes:
            inputs = {"pixel_values": self._normalised(images)}
        else:
            inputs = {name: on_device(each) for name, each in processor(images=images, return_tensors="pt").items()}
        output = model.get_image_features(**inputs)
        if not self.has_windows:
            return output.pooler_output
        return _pooled_windows(model.vision_model.head, output.last_hidden_state)

    @cached_property
    def _takes_bytes(self) -> bool:
        """Whether to bypass the processor, whose one thread would be slower than the model on an accelerator."""
        return best_device() != "cpu" and self.has_windows

    def _normalised(self, images: list[Image.Image]) -> Any:
        """The model's input, resized on threads and normalised on the device."""
        settings = self._compiled.pixels
        sized = on_threads(lambda image: np.asarray(self._compiled.sized(image)), images)
        pixels = on_device(np.stack(sized)) / 255
        return (
            (pixels - pixels.new_tensor(settings["image_mean"])) / pixels.new_tensor(settings["image_std"])
        ).permute(0, 3, 1, 2)

    def _text_features(self, parts: tuple[Any, ...], texts: list[str]) -> Any:
        model, processor = parts
        if model.config.model_type.startswith("siglip"):
            texts = [text.lower() for text in texts]  # SigLIP 2 was trained so, but its tokenizer keeps capitals
        # SigLIP pools the last position, so it must see the padding that it was trained with.
        length = model.config.text_config.max_position_embeddings
        tokens = processor.tokenizer(
            texts, padding="max_length", truncation=True, max_length=length, return_tensors="pt"
        )
        return model.get_text_features(**tokens.to(model.device)).pooler_output


class ImageEncoder(_Encoder):
    """A transformers model without a text tower, such as DINOv2. An image's vector is the mean of its tokens'."""

    def _load(self) -> tuple[Any, ...]:
        import torch
        from transformers import AutoImageProcessor, AutoModel

        model, report = AutoModel.from_pretrained(
            self.name, dtype=torch.float32, output_loading_info=True, trust_remote_code=False
        )
        # A classifier's checkpoint may lack the pooler, which is not used.
        if random := sorted(key for key in report["missing_keys"] if not re.search("pooler|num_batches_tracked", key)):
            raise BiaslensError(f'The encoder "{self.name}" has no weights for {listing(random, 2)}. {_REMEDY}')
        if hasattr(model.config, "mask_ratio"):  # a masked autoencoder hides patches at random, even in eval mode
            model.config.mask_ratio = 0.0
        return model, AutoImageProcessor.from_pretrained(self.name, trust_remote_code=False)

    def _image_features(self, parts: tuple[Any, ...], images: list[Image.Image]) -> Any:
        model, processor = parts
        pixels = processor(images=images, return_tensors="pt")["pixel_values"]
        tokens = model(pixel_values=on_device(pixels)).last_hidden_state
        if tokens.ndim == 3:
            return tokens.mean(dim=1)
        return tokens.mean(dim=(2, 3) if tokens.shape[1] > tokens.shape[3] else (1, 2))  # timm's Swin is channels-last


class OpenClipEncoder(_Encoder):
    """An open_clip model: `hf-hub:org/name`, `local-dir:FOLDER` or `ARCH:TAG`."""

    def _revision(self) -> str:
        scheme, _, rest = self.name.partition(":")
        if scheme in ("hf-hub", "local-dir"):
            return revision(rest, "open_clip_config.json")
        return f"{rest}+quickgelu" if _lacks_quick_gelu(scheme, rest) else rest

    def _load(self) -> tuple[Any, ...]:
        import open_clip

        scheme, _, rest = self.name.partition(":")
        architecture, tag = (self.name, None) if scheme in ("hf-hub", "local-dir") else (scheme, rest)
        # Without require_pretrained, a failed download gives random weights and only a log line.
        model, _, transform = open_clip.create_model_and_transforms(
            architecture, tag, require_pretrained=True, force_quick_gelu=_lacks_quick_gelu(architecture, tag)
        )
        return model, transform, open_clip.get_tokenizer(architecture)

    def _image_features(self, parts: tuple[Any, ...], images: list[Image.Image]) -> Any:
        import torch

        model, transform, _ = parts
        return model.encode_image(on_device(torch.stack(on_threads(transform, images))))

    def _text_features(self, parts: tuple[Any, ...], texts: list[str]) -> Any:
        model, _, tokenizer = parts
        return model.encode_text(tokenizer(texts).to(best_device()))


def _pooled_windows(head: Any, tokens: Any) -> Any:
    """SigLIP's attention head, over all tokens and over those of each window."""
    hidden = tokens.new_tensor(~window_masks(tokens.shape[1])).bool()
    probes = head.probe.expand(len(tokens), len(hidden), -1)
    pooled = head.attention(probes, tokens, tokens, attn_mask=hidden, need_weights=False)[0]
    return pooled + head.mlp(head.layernorm(pooled))


def _lacks_quick_gelu(architecture: str, tag: str | None) -> bool:
    """Whether the weights were trained with QuickGELU and the architecture has GELU. open_clip only warns of it."""
    from open_clip import get_pretrained_cfg

    config = get_pretrained_cfg(architecture.replace("/", "-"), tag) if tag else {}
    return bool(config.get("quick_gelu")) and "quickgelu" not in architecture
