"""Counterfactuals from a diffusers pipeline: text to image, image editing or inpainting."""

import inspect
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any

from PIL import Image, ImageFilter

from biaslens.core.console import log
from biaslens.core.devices import best_device
from biaslens.core.errors import BiaslensError, explained
from biaslens.core.hub import cached_first
from biaslens.edits.attributes import SETTING, Attribute
from biaslens.edits.generator import Edit, Edited, Job
from biaslens.edits.sources import SourceImages

RECOMMENDED = "black-forest-labs/FLUX.2-klein-4B"

_RECOMMENDED_MEMORY = 14 << 30
_KINDS = {
    "text2image": "AutoPipelineForText2Image",
    "edit": "AutoPipelineForImage2Image",
    "inpaint": "AutoPipelineForInpainting",
}
_NOISE = 0.7  # how much of an image an image-to-image pipeline redraws
_REMEDY = (
    'A generator is "photometric", "scene-swap", or a diffusers pipeline\'s name or folder, which may follow '
    '"text2image:", "edit:" or "inpaint:". Check the name and the network.'
)


@dataclass(frozen=True, kw_only=True)
class Prompting:
    template: str
    steps: int | None
    guidance: float | None


def offer_recommended() -> None:
    import torch

    if torch.cuda.is_available() and torch.cuda.mem_get_info()[0] >= _RECOMMENDED_MEMORY:
        log.info("This GPU has room for a generator that can make any attribute: --generator edit:%s", RECOMMENDED)


class Diffusion:
    """An edit and its control share their seed and differ only in the prompt. A prompt has no strength."""

    def __init__(self, spec: str, sources: SourceImages, prompting: Prompting, titles: dict[str, str]) -> None:
        self.name = spec
        self._sources = sources
        self._prompting = prompting
        self._titles = titles
        kind, _, source = spec.partition(":") if spec.partition(":")[0] in _KINDS else ("", "", spec)
        with explained(f'The generator "{spec}" cannot be loaded', _REMEDY):
            self._pipeline = cached_first(lambda: _load(source, kind))
            self._takes = inspect.signature(self._pipeline.__call__).parameters
            self._kind = kind or _kind_of(self._takes)
            self.keeps_subject = self._kind != "text2image"
            self.uses_masks = self._kind == "inpaint"
            # A pipeline that loads and then cannot run is as good as missing, and is better found now.
            self.apply(Job(0, str(sources.records.labels[0]), 0), sources.image(0), [])

    def can_apply(self, attribute: Attribute) -> bool:
        return self._kind != "inpaint" or attribute.axis in (SETTING, "objects", "weather")

    def suits(self, attribute: Attribute) -> bool:
        return True

    def apply(self, job: Job, image: Image.Image, edits: Sequence[Edit]) -> Edited | None:
        import torch

        subject = self._prompting.template.replace("{label}", self._titles.get(job.label, job.label).replace("_", " "))
        prompt = ", ".join([subject, *(edit.attribute.prompt for edit in edits if edit.strength > 0)])
        distilled = "klein" in type(self._pipeline).__name__.lower() or "turbo" in self.name.lower()
        guidance = self._prompting.guidance
        arguments: dict[str, Any] = {
            "prompt": prompt,
            "generator": torch.Generator().manual_seed(job.seed),
            "num_inference_steps": self._prompting.steps or (4 if distilled else None),
            "guidance_scale": 1.0 if guidance is None and distilled else guidance,
        }
        repaint = None
        if self.keeps_subject:
            width, height = self._working_size(image)
            arguments |= {"image": image.resize((width, height)), "width": width, "height": height, "strength": _NOISE}
        if self.uses_masks:
            repaint = Image.fromarray(~self._sources.mask(job.row)).convert("L")
            arguments |= {"mask_image": repaint.resize((width, height)), "strength": 1.0}
        with explained(f'The generator "{self.name}" failed', "Check --steps, --guidance and the free memory."):
            output = self._pipeline(**{k: v for k, v in arguments.items() if k in self._takes and v is not None})
        # The safety checker swaps in a black image, which would pass for a very dark edit.
        if any(getattr(output, "nsfw_content_detected", None) or []):
            return None
        result = output.images[0].convert("RGB")
        if self.keeps_subject:
            result = result.resize(image.size)
        # Inpainting also changes the pixels outside its mask, so the subject is put back.
        return Edited(
            Image.composite(result, image, repaint.filter(ImageFilter.GaussianBlur(1))) if repaint else result
        )

    def _working_size(self, image: Image.Image) -> tuple[int, int]:
        """The image's proportions at the area that the model was trained for."""
        pipeline = self._pipeline
        latent = getattr(pipeline, "default_sample_size", None) or getattr(
            getattr(pipeline, "unet", None), "config", {}
        ).get("sample_size")
        side = latent * getattr(pipeline, "vae_scale_factor", 8) if isinstance(latent, int) else 512
        scale = side / (image.width * image.height) ** 0.5
        return max(round(image.width * scale / 16), 1) * 16, max(round(image.height * scale / 16), 1) * 16


def _kind_of(parameters: Container[str]) -> str:
    if "mask_image" in parameters:
        return "inpaint"
    return "edit" if "image" in parameters else "text2image"


def _load(source: str, kind: str) -> Any:
    import diffusers
    import torch

    device = best_device()
    dtype = {"cpu": torch.float32, "cuda": torch.bfloat16}.get(torch.device(device).type, torch.float16)
    pipeline = diffusers.DiffusionPipeline.from_pretrained(
        source, dtype=dtype, use_safetensors=True, trust_remote_code=False
    )
    takes = inspect.signature(pipeline.__call__).parameters
    if "prompt" not in takes:
        raise BiaslensError(f'The pipeline "{source}" takes no prompt. {_REMEDY}')
    needs = {"edit": "image", "inpaint": "mask_image"}.get(kind)
    if (needs and needs not in takes) or (kind == "text2image" and "strength" in takes):
        pipeline = getattr(diffusers, _KINDS[kind]).from_pipe(pipeline)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline.to(device)
