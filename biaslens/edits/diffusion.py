"""Counterfactuals from a diffusers pipeline: text to image, image editing or inpainting."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageFilter

from biaslens.core.arguments import EditArguments
from biaslens.core.console import log
from biaslens.core.devices import best_device
from biaslens.core.errors import BiaslensError, explained
from biaslens.edits import pipelines
from biaslens.edits.attributes import SETTING, Attribute
from biaslens.edits.generator import Edit, Edited, Editor, Job
from biaslens.edits.sources import SourceImages

RECOMMENDED = "black-forest-labs/FLUX.2-klein-4B"

# Its weights alone are 15 GiB. It is reported to peak at 13 GB when its models take turns on the GPU.
_RECOMMENDED_MEMORY = 14 << 30
_NOISE = 0.7  # how much of an image an image-to-image pipeline redraws


def offer_recommended() -> None:
    if (pipelines.free_gpu_memory(best_device()) or 0) >= _RECOMMENDED_MEMORY:
        log.info("This GPU has room for a generator that can make any attribute: --generator edit:%s", RECOMMENDED)


class Diffusion(Editor):
    """Edits by prompt, at one strength. An edit and its control share their seed and differ only in the prompt."""

    def __init__(self, spec: str, sources: SourceImages, options: EditArguments, titles: dict[str, str]) -> None:
        self.name = spec
        self._sources = sources
        self._template = options.prompt
        self._titles = titles
        self._shortened = False
        kind, _, source = spec.partition(":") if spec.partition(":")[0] in pipelines.KINDS else ("", "", spec)
        with explained(f'The generator "{spec}" cannot be loaded', pipelines.REMEDY):
            self._pipeline = pipelines.load(source, kind)
            self._takes = pipelines.parameters(self._pipeline)
            self._kind = kind or pipelines.kind_of(self._pipeline)
            steps, guidance = pipelines.steps_and_guidance(self._pipeline, source)
            self._steps = options.steps or steps
            self._guidance = guidance if options.guidance is None else options.guidance
            self.keeps_subject = self._kind != "text2image"
            self.uses_masks = self._kind == "inpaint"
            # A pipeline that loads and then cannot run is as good as missing, and is better found now.
            self.apply(Job(0, str(sources.records.labels[0]), 0), sources.image(0), [])

    def can_apply(self, attribute: Attribute) -> bool:
        return self._kind != "inpaint" or attribute.axis in (SETTING, "objects", "weather")

    def apply(self, job: Job, image: Image.Image, edits: Sequence[Edit]) -> Edited | None:
        import torch

        subject = self._subject(job.label, [edit.prompt for edit in edits])
        arguments: dict[str, Any] = {
            "prompt": ", ".join([subject, *(edit.prompt for edit in edits if edit.strength > 0)]),
            "generator": torch.Generator().manual_seed(job.seed),
            "num_inference_steps": self._steps,
            "guidance_scale": self._guidance,
            "output_type": "np",  # as a picture, NaN would come out black
        }
        repaint = None
        if self.keeps_subject:
            width, height = self._working_size(image)
            arguments |= {"image": image.resize((width, height)), "width": width, "height": height, "strength": _NOISE}
        if self._kind == "edit" and "strength" in self._takes and self._steps:
            # One step must run and one be skipped. Rounding would leave Stable Diffusion no step to run, and
            # start FLUX from pure noise.
            steps = max(self._steps, 2)
            arguments |= {"num_inference_steps": steps, "strength": min(_NOISE, (steps - 1) / steps)}
        if self.uses_masks:
            repaint = Image.fromarray(~self._sources.mask(job.row)).convert("L")
            arguments |= {"mask_image": repaint.resize((width, height)), "strength": 1.0}
        with explained(f'The generator "{self.name}" failed', "Check --steps, --guidance and the free memory."):
            output = self._pipeline(**{k: v for k, v in arguments.items() if k in self._takes and v is not None})
        # The safety checker swaps in a black image, which would pass for a very dark edit.
        if any(getattr(output, "nsfw_content_detected", None) or []):
            return None
        result = self._picture(output.images[0])
        if self.keeps_subject:
            result = result.resize(image.size)
        # Inpainting also changes the pixels outside its mask, so the subject is put back.
        if repaint:
            result = Image.composite(result, image, repaint.filter(ImageFilter.GaussianBlur(1)))
        return Edited(result)

    def _picture(self, output: Any) -> Image.Image:
        """A pipeline's output as an RGB image. One that takes no `output_type` gives an image already."""
        if isinstance(output, Image.Image):
            return output.convert("RGB")
        if not np.isfinite(output).all():
            raise BiaslensError(
                f'The generator "{self.name}" gave NaN for pixels, as some do in half precision. '
                "Set BIASLENS_DEVICE=cpu, or use another pipeline."
            )
        return Image.fromarray(np.rint(255 * output.clip(0, 1)).astype(np.uint8)).convert("RGB")

    def _subject(self, label: str, attributes: list[str]) -> str:
        """The filled-in template, less any last words that would push the attributes past what the model reads.

        `attributes` include those at strength 0, so that an edit and its control lose the same words.
        """
        title = self._titles.get(label, label).replace("_", " ")
        words = self._template.split()
        while True:
            subject = " ".join(words).replace("{label}", title)
            prompt = ", ".join([subject, *attributes])
            if pipelines.reads_whole(self._pipeline, prompt):
                return subject
            spare = [index for index, word in enumerate(words) if "{label}" not in word]
            if not spare:
                raise BiaslensError(
                    f'The generator "{self.name}" cannot read all of the prompt "{prompt}". '
                    "Shorten the attribute's prompt or the class's name."
                )
            del words[spare[-1]]
            if not self._shortened:
                log.warning('--prompt is too long for "%s". Its last words make way for the attributes.', self.name)
                self._shortened = True

    def _working_size(self, image: Image.Image) -> tuple[int, int]:
        """The image's proportions at the area that the model was trained for, and no more: klein would shrink it."""
        pipeline = self._pipeline
        unet = getattr(getattr(pipeline, "unet", None), "config", {})
        latent = getattr(pipeline, "default_sample_size", None) or unet.get("sample_size")
        side = latent * getattr(pipeline, "vae_scale_factor", 8) if isinstance(latent, int) else 512
        scale = side / (image.width * image.height) ** 0.5
        return max(int(image.width * scale / 16 + 1e-6), 1) * 16, max(int(image.height * scale / 16 + 1e-6), 1) * 16
