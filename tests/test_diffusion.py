"""Loading and calling diffusers pipelines. They are tiny and untrained, and the GPU is a stand-in."""

import functools
import logging
from types import SimpleNamespace
from unittest.mock import Mock

import diffusers
import numpy as np
import pytest
import torch
from huggingface_hub.errors import GatedRepoError
from PIL import Image
from tiny_pipeline import untrained_pipeline
from transformers import Qwen2Tokenizer, Qwen3Config, Qwen3ForCausalLM

from biaslens import BiaslensError
from biaslens.core.arguments import EditArguments
from biaslens.core.console import log
from biaslens.edits import pipelines
from biaslens.edits.attributes import Attribute
from biaslens.edits.diffusion import RECOMMENDED, Diffusion, offer_recommended
from biaslens.edits.generator import Edit, Job

GIB = 1 << 30
IMAGE = Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64, 3), dtype=np.uint8))
SUBJECT = np.pad(np.ones((32, 32), bool), 16)
SOURCES = SimpleNamespace(records=SimpleNamespace(labels=["cat"]), image=lambda _: IMAGE, mask=lambda _: SUBJECT)
JOB = Job(0, "cat", 0)
SEA = Edit(Attribute(name="sea", axis="setting", prompt="at sea"), 1)


def generator(spec, template="a {label}", steps=None, guidance=None):
    return Diffusion(str(spec), SOURCES, EditArguments(prompt=template, steps=steps, guidance=guidance), {})


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setenv("BIASLENS_DEVICE", "cpu")


@pytest.fixture
def notices(caplog, monkeypatch):
    monkeypatch.setattr(log, "handlers", [caplog.handler])
    monkeypatch.setattr(log, "propagate", False)
    caplog.set_level(logging.INFO, log.name)
    return caplog


@pytest.fixture(scope="module")
def stable(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stable")
    untrained_pipeline().save_pretrained(folder)
    return folder


def save_klein(folder, is_distilled):
    letters = {letter: index for index, letter in enumerate(["<|endoftext|>", *"abcdefghijklmnopqrstuvwxyz,Ġ"])}
    tokenizer = Qwen2Tokenizer(vocab=letters, merges=[], chat_template="{{ messages[0].content }}")
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 4}
    text = Qwen3Config(vocab_size=len(letters), hidden_size=4, intermediate_size=4, num_hidden_layers=27, **heads)
    transformer = diffusers.Flux2Transformer2DModel(
        in_channels=4,
        num_layers=1,
        num_single_layers=1,
        attention_head_dim=8,
        num_attention_heads=1,
        joint_attention_dim=12,
        axes_dims_rope=(2, 2, 2, 2),
        guidance_embeds=False,
    )
    vae = diffusers.AutoencoderKLFlux2(
        block_out_channels=(4,) * 4, layers_per_block=1, latent_channels=1, norm_num_groups=1
    )
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler()
    pipeline = diffusers.Flux2KleinPipeline(
        scheduler, vae, Qwen3ForCausalLM(text), tokenizer, transformer, is_distilled
    )
    pipeline.save_pretrained(folder)


def record_calls(monkeypatch, name):
    """Replace a pipeline class's call, but keep its signature."""
    pipeline_class = getattr(diffusers, name)
    calls = []

    @functools.wraps(pipeline_class.__call__)
    def call(_, **arguments):
        calls.append(arguments)
        return SimpleNamespace(images=[IMAGE])

    monkeypatch.setattr(pipeline_class, "__call__", call)
    return calls


def without_weights(monkeypatch, name, **components):
    """Have any source load as a pipeline of the class, whose calls are recorded."""
    pipeline_class = getattr(diffusers, name)
    required, _ = pipeline_class._get_signature_keys(pipeline_class)
    pipeline = pipeline_class(**dict.fromkeys(required))
    vars(pipeline).update(components)
    monkeypatch.setattr(diffusers.DiffusionPipeline, "from_pretrained", lambda *_, **__: pipeline)
    return record_calls(monkeypatch, name)


def sampling(call):
    return call.get("num_inference_steps"), call.get("guidance_scale")


@pytest.mark.parametrize(
    ("name", "source", "expected"),
    [
        ("StableDiffusionXLPipeline", "stabilityai/sdxl-turbo", (4, 0)),
        ("StableDiffusionXLPipeline", "hub/models--stabilityai--sdxl-turbo/snapshots/71153311", (4, 0)),
        ("StableDiffusionXLPipeline", "turbo/sdxl-base", (None, None)),
        ("ZImagePipeline", "Tongyi-MAI/Z-Image-Turbo", (8, 0)),
        ("ZImagePipeline", "Tongyi-MAI/Z-Image", (None, None)),
    ],
)
def test_turbo_models_get_their_steps_and_guidance(name, source, expected, monkeypatch):
    calls = without_weights(monkeypatch, name)
    generator(source)
    generator(source, steps=3, guidance=2)
    assert list(map(sampling, calls)) == [expected, (3, 2)]


@pytest.mark.parametrize(("guidance_embeds", "expected"), [(False, (4, 0)), (True, (None, None))])
def test_flux_schnell_is_told_from_dev_by_its_config(guidance_embeds, expected, monkeypatch):
    transformer = SimpleNamespace(config=SimpleNamespace(guidance_embeds=guidance_embeds))
    calls = without_weights(monkeypatch, "FluxPipeline", transformer=transformer)
    generator("any/name")
    assert sampling(calls[0]) == expected


@pytest.mark.parametrize(("kind", "name"), [("edit", "Flux2KleinPipeline"), ("inpaint", "Flux2KleinInpaintPipeline")])
@pytest.mark.parametrize(("is_distilled", "expected"), [(True, (4, 1)), (False, (50, 4))])
def test_klein_is_told_from_its_base_by_its_config(kind, name, is_distilled, expected, tmp_path, monkeypatch):
    save_klein(tmp_path, is_distilled)
    calls = record_calls(monkeypatch, name)
    generator(f"{kind}:{tmp_path}")
    assert sampling(calls[0]) == expected


@pytest.mark.parametrize("kind", ["edit", "inpaint"])
def test_klein_edits_and_inpaints(kind, tmp_path, monkeypatch):
    save_klein(tmp_path, is_distilled=True)
    monkeypatch.setattr(Diffusion, "_working_size", lambda _, image: image.size)
    edited = np.asarray(generator(f"{kind}:{tmp_path}", steps=1).apply(JOB, IMAGE, [SEA]).image)
    same = edited == np.asarray(IMAGE)
    assert same[24:40, 24:40].all() == (kind == "inpaint")
    assert not same[:8].all()


def test_klein_keeps_its_precision_when_it_inpaints(tmp_path, monkeypatch):
    save_klein(tmp_path, is_distilled=True)
    monkeypatch.setenv("BIASLENS_DEVICE", "cuda")
    monkeypatch.setattr(pipelines, "_place", lambda *_: None)
    assert pipelines.load(str(tmp_path), "inpaint").transformer.dtype == torch.bfloat16


def test_one_step_edits_an_image(stable):
    editor = generator(f"edit:{stable}", steps=1)
    assert editor.apply(JOB, IMAGE, [SEA]).image != editor.apply(JOB, IMAGE, [SEA.at(0)]).image


@pytest.mark.parametrize("name", ["StableDiffusionXLImg2ImgPipeline", "ZImageImg2ImgPipeline"])
@pytest.mark.parametrize("steps", [1, 2, 3, 4])
def test_few_steps_neither_skip_the_edit_nor_start_from_pure_noise(name, steps, monkeypatch):
    calls = without_weights(monkeypatch, name, scheduler=diffusers.FlowMatchEulerDiscreteScheduler())
    pipeline = generator("edit:any/name", steps=steps)._pipeline
    asked = calls[0]["num_inference_steps"]
    pipeline.scheduler.set_timesteps(asked)
    _, run = pipeline.get_timesteps(asked, calls[0]["strength"], "cpu")
    assert 0 < run < asked


def test_safetensors_in_half_precision_are_loaded_and_pickles_never(tmp_path):
    pipeline = untrained_pipeline()
    pipeline.save_pretrained(tmp_path, safe_serialization=False)
    with pytest.raises(BiaslensError, match=r"lacks safetensors weights.*save_pretrained"):
        generator(tmp_path, steps=1)
    pipeline.to(torch.float16).save_pretrained(tmp_path, variant="fp16")
    assert generator(tmp_path, steps=1)._pipeline.unet.dtype == torch.float32


def test_a_repository_with_safetensors_only_in_half_precision_is_downloaded_so(monkeypatch):
    from diffusers.pipelines.pipeline_loading_utils import _get_ignore_patterns

    files = ["unet/diffusion_pytorch_model.bin", "unet/diffusion_pytorch_model.fp16.safetensors"]
    pipeline = untrained_pipeline()

    def from_the_hub(_, variant=None, **__):
        _get_ignore_patterns([], ["unet"], files, True, False, False, False, False, variant)
        return pipeline

    monkeypatch.setattr(diffusers.DiffusionPipeline, "from_pretrained", from_the_hub)
    assert pipelines.load("any/name", "") is pipeline


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_gated_repository_says_how_to_get_access(wrapped, monkeypatch):
    error = gated = GatedRepoError("401 Client Error.\n\nCannot access gated repo", response=Mock(headers={}))
    if wrapped:
        error = OSError("Cannot load model")
        error.__cause__ = gated
    monkeypatch.setattr(diffusers.DiffusionPipeline, "from_pretrained", Mock(side_effect=error))
    with pytest.raises(BiaslensError, match=r"is gated.*huggingface.co/some/model.*HF_TOKEN"):
        generator("edit:some/model")


@pytest.fixture
def gpus(monkeypatch):
    """The free bytes of each GPU, by its name."""
    free = {}
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device="cuda:0": (free[device], 80 * GIB))
    return free


@pytest.mark.parametrize(("free", "offloaded"), [(14, True), (18, True), (22, False)])
def test_a_pipeline_that_outgrows_the_gpu_is_offloaded(free, offloaded, gpus, monkeypatch):
    as_large_as_klein = torch.nn.Linear(GIB // 2, 15, bias=False, device="meta", dtype=torch.bfloat16)
    without_weights(monkeypatch, "ZImagePipeline", transformer=as_large_as_klein)
    monkeypatch.setattr(diffusers.DiffusionPipeline, "to", move := Mock())
    monkeypatch.setattr(diffusers.DiffusionPipeline, "enable_model_cpu_offload", offload := Mock())
    monkeypatch.setenv("BIASLENS_DEVICE", "cuda:1")
    gpus.update({"cuda:0": 80 * GIB, "cuda:1": free * GIB})
    generator("any/name")
    if offloaded:
        offload.assert_called_once_with(device="cuda:1")
    else:
        move.assert_called_once_with("cuda:1")
    assert move.call_count + offload.call_count == 1


@pytest.mark.parametrize(("device", "offered"), [("cuda:0", True), ("cuda:1", False), ("cpu", False)])
def test_klein_is_offered_only_if_the_chosen_device_has_room(device, offered, gpus, monkeypatch, notices):
    monkeypatch.setenv("BIASLENS_DEVICE", device)
    gpus.update({"cuda:0": 15 * GIB, "cuda:1": 11 * GIB})
    offer_recommended()
    assert (RECOMMENDED in notices.text) == offered


@pytest.mark.parametrize("template", ["a {label} " + "very " * 20 + "nice", "a " + "very " * 20 + "nice {label}"])
def test_a_long_prompt_keeps_its_class_and_attribute(template, stable, monkeypatch, notices):
    calls = record_calls(monkeypatch, "StableDiffusionPipeline")
    drawer = generator(stable, template)
    for edit in (SEA, SEA.at(0)):
        drawer.apply(JOB, IMAGE, [edit])
    edited, control = (call["prompt"] for call in calls[1:])
    assert edited == f"{control}, at sea" and "cat" in control
    assert 50 < len(drawer._pipeline.tokenizer(edited).input_ids) <= 56
    assert notices.text.count("--prompt is too long") == 1


def test_an_attribute_that_cannot_be_read_whole_is_refused(stable):
    endless = Edit(Attribute(name="sea", axis="setting", prompt="at sea " * 20), 1)
    with pytest.raises(BiaslensError, match=r"cannot read all of the prompt.*Shorten the attribute's prompt"):
        generator(stable, steps=1).apply(JOB, IMAGE, [endless])


def test_nan_is_no_edit(stable):
    made = generator(f"edit:{stable}", steps=2)
    next(made._pipeline.vae.decoder.parameters()).data.fill_(float("nan"))
    with pytest.raises(BiaslensError, match="gave NaN"):
        made.apply(JOB, IMAGE, [SEA])


def test_no_size_passes_the_area_that_a_pipeline_was_trained_for(stable):
    made = generator(f"edit:{stable}", steps=2)
    made._pipeline = SimpleNamespace(default_sample_size=128, vae_scale_factor=8)
    sizes = [made._working_size(Image.new("RGB", (width, 375))) for width in range(200, 900, 25)]
    assert all(0.96 * 1024**2 < width * height <= 1024**2 for width, height in sizes)
