"""Any image-text-to-text model of transformers, on the best device."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from biaslens.core.devices import BackOff, best_device, has_bfloat16
from biaslens.core.hub import cached_first, require_tokenizer_files
from biaslens.seeing.judges.compiled import CAPTION_TOKENS, DESCRIBE


class PretrainedModel:
    def __init__(self, name: str) -> None:
        import torch
        from transformers import AutoModelForImageTextToText, AutoProcessor

        def load() -> tuple[Any, Any]:
            dtype = torch.bfloat16 if best_device().startswith("cuda") or has_bfloat16() else torch.float32
            model = AutoModelForImageTextToText.from_pretrained(name, dtype=dtype, trust_remote_code=False)
            require_tokenizer_files(name)
            return model, AutoProcessor.from_pretrained(name, trust_remote_code=False)

        model, self._processor = cached_first(load)
        self._model = model.to(best_device()).eval()
        self._processor.tokenizer.padding_side = "left"
        self._processor.image_processor.do_image_splitting = False  # SmolVLM's tiles cost 17 times as much
        self._batches = BackOff()

    def encode(self, image: Image.Image) -> Image.Image:
        return image

    def answers(self, image: Image.Image, questions: Sequence[str]) -> np.ndarray:
        yes, no = (self._first_tokens(word) for word in ("Yes", "No"))

        def log_odds(batch: list[str]) -> np.ndarray:
            prompts = [f"{question} Answer yes or no." for question in batch]
            logits = self._generated(image, prompts, 1).logits[0].float()
            return np.asarray((logits[:, yes].logsumexp(1) - logits[:, no].logsumexp(1)).cpu())

        return self._batches.run(log_odds, list(questions))

    def caption(self, image: Image.Image) -> str:
        output = self._generated(image, [DESCRIBE], CAPTION_TOKENS)
        return str(self._processor.decode(output.sequences[0, -len(output.logits) :], skip_special_tokens=True))

    def _first_tokens(self, word: str) -> list[int]:
        spellings = word, f" {word}", word.lower(), f" {word.lower()}"
        return sorted({self._processor.tokenizer.encode(each, add_special_tokens=False)[0] for each in spellings})

    def _generated(self, image: Image.Image, prompts: list[str], tokens: int) -> Any:
        turns = [[{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": each}]}] for each in prompts]
        texts = self._processor.apply_chat_template(turns, add_generation_prompt=True)
        has_start = texts[0].startswith(self._processor.tokenizer.bos_token or "\0")
        inputs = self._processor(
            text=texts,
            images=[[image]] * len(texts),
            padding=True,
            add_special_tokens=not has_start,
            return_tensors="pt",
        )
        inputs = inputs.to(self._model.device, self._model.dtype)
        return self._model.generate(
            **inputs,
            max_new_tokens=tokens,
            max_length=None,
            do_sample=False,
            output_logits=True,
            return_dict_in_generate=True,
        )
