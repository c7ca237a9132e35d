"""Loading a diffusers pipeline, and what its family needs: steps, guidance and a prompt that fits."""

import inspect
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from biaslens.core.console import log
from biaslens.core.devices import best_device
from biaslens.core.errors import BiaslensError
from biaslens.core.hub import cached_first

KINDS = {
    "text2image": "AutoPipelineForText2Image",
    "edit": "AutoPipelineForImage2Image",
    "inpaint": "AutoPipelineForInpainting",
}
REMEDY = (
    'A generator is "photometric", "scene-swap", or a diffusers pipeline\'s name or folder, which may follow '
    '"text2image:", "edit:" or "inpaint:". Check the name and the network.'
)

_WORKING_MEMORY = 5 << 30  # beside the weights; FLUX.2 klein is reported to peak at about 4 GiB over its own
_CHAT_TOKENS = 32  # room for the chat template that a language model wraps a prompt in
# diffusers and transformers have no error class for missing weights.
_NO_SAFETENSORS = re.compile(r"no file named \S+safetensors|necessary `safetensors`|no such modeling files")


def load(source: str, kind: str) -> Any:
    """The pipeline of a folder or a name on the hub, on its device. An empty `kind` takes it as it was saved."""
    import torch

    device = best_device()
    dtype = torch.float32 if device == "cpu" else torch.bfloat16  # in float16, Z-Image gives NaN
    try:
        pipeline = cached_first(lambda: _read(source, dtype))
    except Exception as error:
        if _is_gated(error):
            raise BiaslensError(
                f'The pipeline "{source}" is gated. Accept its terms at https://huggingface.co/{source}, '
                'then run "hf auth login" or set HF_TOKEN.'
            ) from error
        raise
    if "prompt" not in parameters(pipeline):
        raise BiaslensError(f'The pipeline "{source}" takes no prompt. {REMEDY}')
    pipeline = _as_kind(pipeline, kind)
    pipeline.set_progress_bar_config(disable=True)
    _place(pipeline, device)
    return pipeline


def parameters(pipeline: Any) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(pipeline.__call__).parameters


def kind_of(pipeline: Any) -> str:
    takes = parameters(pipeline)
    if "mask_image" in takes:
        return "inpaint"
    return "edit" if "image" in takes else "text2image"


def steps_and_guidance(pipeline: Any, source: str) -> tuple[int | None, float | None]:
    """The steps and guidance that the model was made for, or None where the pipeline's own default is right.

    A distilled model shares its pipeline class, and so its defaults, with the model that it was distilled from.
    """
    family = type(pipeline).__name__
    if family.startswith("Flux2Klein"):
        return (4, 1.0) if pipeline.config.is_distilled else (50, 4.0)
    if family.startswith("Flux") and not family.startswith("Flux2"):
        is_schnell = not pipeline.transformer.config.guidance_embeds
        return (4, 0.0) if is_schnell else (None, None)
    # Only its name tells a Turbo model from its base. Z-Image applies guidance from 0 up, where others do from 1.
    if "turbo" in _model_name(source).lower():
        if family.startswith("ZImage"):
            return 8, 0.0
        if family.startswith("StableDiffusion"):
            return 4, 0.0
    return None, None


def reads_whole(pipeline: Any, prompt: str) -> bool:
    """Whether the prompt fits the text encoder that reads furthest. A pipeline drops the rest with a log line."""
    tokenizers = [getattr(pipeline, name, None) for name in ("tokenizer_3", "tokenizer_2", "tokenizer")]
    tokenizer = next((each for each in tokenizers if hasattr(each, "model_max_length")), None)
    if tokenizer is None:
        return True
    limit = tokenizer.model_max_length
    longest = getattr(parameters(pipeline).get("max_sequence_length"), "default", None)
    if isinstance(longest, int):
        limit = min(limit, longest - (_CHAT_TOKENS if tokenizer.chat_template else 0))
    return bool(len(tokenizer(prompt, verbose=False).input_ids) <= limit)


def free_gpu_memory(device: str) -> int | None:
    """The free bytes of a CUDA device. None for any other."""
    import torch

    return torch.cuda.mem_get_info(device)[0] if device.startswith("cuda") and torch.cuda.is_available() else None


def _read(source: str, dtype: Any) -> Any:
    import diffusers

    # Some repositories have safetensors only in half precision, beside pickles in full.
    for variant in (None, "fp16"):
        try:
            return diffusers.DiffusionPipeline.from_pretrained(
                source, dtype=dtype, variant=variant, use_safetensors=True, trust_remote_code=False
            )
        except (OSError, ValueError) as error:
            if not _NO_SAFETENSORS.search(str(error)):
                raise
    raise BiaslensError(
        f'The pipeline "{source}" lacks safetensors weights, and other formats can run code when they load. '
        "If you trust it, load it with diffusers, call save_pretrained, and give that folder."
    )


def _is_gated(error: BaseException | None) -> bool:
    from huggingface_hub.errors import GatedRepoError

    return error is not None and (isinstance(error, GatedRepoError) or _is_gated(error.__cause__))


def _as_kind(pipeline: Any, kind: str) -> Any:
    import diffusers

    # A pipeline that takes an image but no strength edits by instruction, and draws from text alone without one.
    if kind in ("", kind_of(pipeline)) or (kind == "text2image" and "strength" not in parameters(pipeline)):
        return pipeline
    if kind == "inpaint" and type(pipeline).__name__ == "Flux2KleinPipeline":
        # AutoPipelineForInpainting does not know this class, whose own from_pipe would cast the weights to float32.
        return diffusers.Flux2KleinInpaintPipeline(**pipeline.components, is_distilled=pipeline.config.is_distilled)
    return getattr(diffusers, KINDS[kind]).from_pipe(pipeline)


def _place(pipeline: Any, device: str) -> None:
    import torch

    models = [each for each in pipeline.components.values() if isinstance(each, torch.nn.Module)]
    needed = sum(weights.nbytes for model in models for weights in model.parameters()) + _WORKING_MEMORY
    free = free_gpu_memory(device)
    if free is not None and free < needed and pipeline.model_cpu_offload_seq:
        log.info(
            "The generator needs about %.0f GiB and the GPU has %.0f free, so its models take turns there. "
            "This is slower.",
            needed / 2**30,
            free / 2**30,
        )
        pipeline.enable_model_cpu_offload(device=device)
    else:
        pipeline.to(device)


def _model_name(source: str) -> str:
    """The repository's or folder's own name. A folder in the hub's cache is NAME/snapshots/COMMIT."""
    path = Path(source).absolute()
    return path.parents[1].name if path.parent.name == "snapshots" else path.name
