"""Words for pictures, from a small vision-language model."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from PIL import Image

from biaslens.core.console import progress
from biaslens.core.devices import best_device, has_bfloat16
from biaslens.core.errors import explained
from biaslens.core.hub import cached_first

CAPTIONER = "HuggingFaceTB/SmolVLM-256M-Instruct"

_QUESTION = "Describe this picture in one sentence: what it shows, and where."
_MOST_TOKENS = 40


class Captioner:
    def __call__(self, images: Sequence[Image.Image]) -> list[str]:
        import torch

        model, processor = self._parts
        turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": _QUESTION}]}
        prompt = processor.apply_chat_template([turn], add_generation_prompt=True)
        captions = []
        with progress("Captioning", len(images)) as advance, torch.inference_mode():
            for image in images:
                inputs = processor(text=prompt, images=[image], return_tensors="pt").to(model.device, model.dtype)
                tokens = model.generate(**inputs, max_new_tokens=_MOST_TOKENS, do_sample=False)
                text = processor.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
                captions.append(" ".join(text.split()))
                advance(1)
        return captions

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        import torch
        from transformers import AutoModelForImageTextToText, AutoProcessor

        dtype = torch.bfloat16 if best_device().startswith("cuda") or has_bfloat16() else torch.float32
        with explained(f'The captioner "{CAPTIONER}" cannot be loaded', "Check the network."):
            model = cached_first(lambda: AutoModelForImageTextToText.from_pretrained(CAPTIONER, dtype=dtype))
            processor = cached_first(lambda: AutoProcessor.from_pretrained(CAPTIONER, do_image_splitting=False))
        return model.to(best_device()).eval(), processor
