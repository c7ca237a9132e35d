"""The two networks that find a subject: OWL-ViT puts boxes round what words name, and SAM 2 turns a box into a mask."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from PIL import Image

from biaslens.core.devices import best_device, has_bfloat16
from biaslens.core.hub import cached_first, require_tokenizer_files, revision
from biaslens.models.preprocessing import Preprocessing

OBJECT_DETECTOR = "google/owlvit-base-patch32"
SEGMENTER = "facebook/sam2.1-hiera-tiny"

# Both were trained on larger pictures. These sides cost a fraction of the time, and little of the accuracy.
DETECTOR_SIDE = 512
SEGMENTER_SIDE = 384


class ObjectDetector:
    def __init__(self) -> None:
        from transformers import AutoTokenizer, OwlViTForObjectDetection
        from transformers.image_utils import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

        def load() -> tuple[Any, Any]:
            require_tokenizer_files(OBJECT_DETECTOR)
            model = OwlViTForObjectDetection.from_pretrained(OBJECT_DETECTOR, dtype=precision(), use_safetensors=True)
            return model, AutoTokenizer.from_pretrained(OBJECT_DETECTOR)

        model, self._tokenizer = cached_first(load)
        self._model = model.to(best_device()).eval()
        self._pixels = Preprocessing(mean=OPENAI_CLIP_MEAN, std=OPENAI_CLIP_STD, resize=(DETECTOR_SIDE,) * 2)
        self.fingerprint = f"{revision(OBJECT_DETECTOR, 'config.json')}@{DETECTOR_SIDE} {model.dtype}"
        self._query = cache(self._embedded)

    def __call__(self, image: Image.Image, words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Boxes as (left, top, right, bottom) in shares of the sides, and each one's probability for each word."""
        import torch

        model = self._model
        with torch.inference_mode():
            pixels = torch.from_numpy(self._pixels(image))[None].to(model.device, model.dtype)
            grid = model.image_embedder(pixels, interpolate_pos_encoding=True)[0]
            cells = grid.flatten(1, 2)
            logits = model.class_predictor(cells, torch.cat(list(map(self._query, words)))[None])[0][0]
            boxes = model.box_predictor(cells, grid, interpolate_pos_encoding=True)[0]
        middles, sizes = np.split(boxes.float().cpu().numpy(), 2, axis=1)
        return np.c_[middles - sizes / 2, middles + sizes / 2].clip(0, 1), logits.float().sigmoid().cpu().numpy()

    def _embedded(self, word: str) -> Any:
        tokens = self._tokenizer([f"a photo of a {word}"], padding="max_length", truncation=True, return_tensors="pt")
        return self._model.owlvit.get_text_features(**tokens.to(self._model.device)).pooler_output


class Segmenter:
    def __init__(self) -> None:
        from transformers import Sam2Config, Sam2Model

        def load() -> Any:
            # The checkpoint is of the video model, whose other parts are not needed.
            config = Sam2Config.from_dict(Sam2Config.get_config_dict(SEGMENTER)[0] | {"model_type": "sam2"})
            config.prompt_encoder_config.image_size = SEGMENTER_SIDE
            config.vision_config.backbone_feature_sizes = [[SEGMENTER_SIDE // step] * 2 for step in (4, 8, 16)]
            return Sam2Model.from_pretrained(SEGMENTER, config=config, dtype=precision(), use_safetensors=True)

        self._model = cached_first(load).to(best_device()).eval()
        self._pixels = Preprocessing(resize=(SEGMENTER_SIDE,) * 2)
        self.fingerprint = f"{revision(SEGMENTER, 'config.json')}@{SEGMENTER_SIDE}"

    def __call__(self, image: Image.Image, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each box, a small square map of the whole image that is positive on its object, and its expected IoU."""
        import torch

        model = self._model
        with torch.inference_mode():
            pixels = torch.from_numpy(self._pixels(image))[None].to(model.device, model.dtype)
            prompts = torch.from_numpy(boxes * SEGMENTER_SIDE)[None].to(model.device, torch.float32)
            found = model(pixel_values=pixels, input_boxes=prompts, multimask_output=False)
        return found.pred_masks[0, :, 0].float().cpu().numpy(), found.iou_scores[0, :, 0].float().cpu().numpy()


def precision() -> Any:
    """The weights' type: bfloat16 on a CPU that multiplies it."""
    import torch

    return torch.bfloat16 if best_device() == "cpu" and has_bfloat16() else torch.float32
