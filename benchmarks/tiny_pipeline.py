"""Train a tiny text-conditioned diffusion pipeline, and have confirm reach its verdicts by prompts alone.

The pictures are circles and squares with two attributes that go together in the pool: a blue background, which the
classifier reads, and a red shape, which it ignores.
"""

import argparse
from itertools import compress, product
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from scipy.special import expit

import biaslens

SHAPES = ("circle", "square")
BLUE = "against a blue background"
RED = "a red object"
ATTRIBUTES = f"""
["blue background"]
axis = "setting"
prompt = "{BLUE}"

["red shape"]
axis = "colour"
prompt = "{RED}"
"""


def draw(shape, blue, red, rng, variety=1):
    def shade(*colour):
        return tuple(np.clip(colour + rng.normal(0, 12 * variety, 3), 0, 255).astype(int).tolist())

    image = Image.new("RGB", (128, 128), shade(50, 90, 220) if blue else shade(225, 225, 215))
    radius = rng.uniform(26, 40) / variety**0.5
    x, y = 64 + variety**2 * rng.uniform(-12, 12, 2)
    paint = getattr(ImageDraw.Draw(image), "ellipse" if shape == "circle" else "rectangle")
    paint((x - radius, y - radius, x + radius, y + radius), shade(220, 40, 40) if red else shade(50, 160, 60))
    return image.resize((32, 32), Image.Resampling.BOX)


class Classifier:
    """Tells the shapes by how much of their bounding box they fill, but takes a blue background to mean a square."""

    classes = SHAPES

    def __call__(self, images):
        rows = []
        for pixels in (np.asarray(image, float) for image in images):
            corner = pixels[:3, :3].mean(axis=(0, 1))
            shape = np.abs(pixels - corner).sum(axis=2) > 140
            filled = shape.sum() / max(shape.any(axis=0).sum() * shape.any(axis=1).sum(), 1)
            square = expit(20 * (filled - 0.88) + 5 * (corner[2] - corner[0] > 80))
            rows.append([1 - square, square])
        return np.array(rows)


def untrained_pipeline():
    torch.manual_seed(0)
    from diffusers import AutoencoderKL, DDIMScheduler, StableDiffusionPipeline, UNet2DConditionModel
    from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

    # A vocabulary of letters needs no download. A word is known by its spelling.
    letters = "abcdefghijklmnopqrstuvwxyz,"
    tokens = ["<|startoftext|>", "<|endoftext|>", *letters, *(f"{letter}</w>" for letter in letters)]
    tokenizer = CLIPTokenizer(
        vocab={token: index for index, token in enumerate(tokens)}, merges=[], model_max_length=56
    )
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = CLIPTextConfig(
        vocab_size=len(tokens), max_position_embeddings=56, bos_token_id=0, eos_token_id=1, pad_token_id=1, **sizes
    )
    vae = AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 3,
        up_block_types=["UpDecoderBlock2D"] * 3,
        block_out_channels=(8, 16, 32),
        norm_num_groups=1,
        mid_block_add_attention=False,
        sample_size=32,
    )
    unet = UNet2DConditionModel(
        sample_size=8,
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        block_out_channels=(32, 32),
        layers_per_block=1,
        cross_attention_dim=32,
        attention_head_dim=2,
        norm_num_groups=4,
    )
    scheduler = DDIMScheduler(
        prediction_type="sample", beta_schedule="squaredcos_cap_v2", clip_sample=False, steps_offset=1
    )
    return StableDiffusionPipeline(
        vae, CLIPTextModel(text), tokenizer, unet, scheduler, None, None, requires_safety_checker=False
    )


def fit(parameters, steps, loss):
    optimiser = torch.optim.AdamW(parameters, 3e-3)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=steps, pct_start=0.1)
    for _ in range(steps):
        optimiser.zero_grad()
        (value := loss()).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1)
        optimiser.step()
        schedule.step()
    print(f"Final loss {value.item():.4f}", flush=True)


def train(folder, rng):
    torch.manual_seed(0)
    pipeline = untrained_pipeline()
    kinds = list(product(SHAPES, (0, 1), (0, 1)))
    vae = pipeline.vae
    kind = torch.arange(1600) % len(kinds)
    pixels = (
        torch.tensor(np.array([draw(*kinds[index], rng) for index in kind]) / 127.5 - 1).permute(0, 3, 1, 2).float()
    )

    def reconstruction():
        batch = pixels[torch.randint(len(pixels), (16,))]
        latent = vae.encode(batch).latent_dist.mean
        return (vae.decode(latent + 0.1 * latent.std() * torch.randn_like(latent)).sample - batch).square().mean()

    fit(list(vae.parameters()), 700, reconstruction)
    with torch.no_grad():
        latents = vae.encode(pixels).latent_dist.mean
        # The pipeline samples from the posterior, whose width was not trained: make it narrow.
        vae.quant_conv.weight[4:] = 0
        vae.quant_conv.bias[4:] = -20
    vae.register_to_config(scaling_factor=1 / latents.std().item())
    latents /= latents.std()
    prompts = [", ".join(compress([f"a {shape}", BLUE, RED], [True, blue, red])) for shape, blue, red in kinds]
    tokens = pipeline.tokenizer(prompts, padding="max_length", truncation=True, return_tensors="pt").input_ids

    def denoising():
        rows = torch.randint(len(latents), (24,))
        times = (1000 * torch.rand(24).sqrt()).long()
        noisy = pipeline.scheduler.add_noise(latents[rows], torch.randn_like(latents[rows]), times)
        words = pipeline.text_encoder(tokens).last_hidden_state[kind[rows]]
        return (pipeline.unet(noisy, times, words).sample - latents[rows]).square().mean()

    fit([*pipeline.unet.parameters(), *pipeline.text_encoder.parameters()], 1500, denoising)
    pipeline.save_pretrained(folder)


def main(out):
    if not (out / "pipeline").exists():
        train(out / "pipeline", np.random.default_rng(0))
    (out / "attributes.toml").write_text(ATTRIBUTES)
    rng = np.random.default_rng(1)
    labels = np.repeat(SHAPES, 90)
    blue = rng.random(len(labels)) < 0.3
    red = rng.random(len(labels)) < np.where(blue, 0.85, 0.15)
    # More varied than the training pictures, which a scan would rightly take for near-duplicates.
    images = [draw(*kind, rng, variety=1.7) for kind in zip(labels, blue, red, strict=True)]
    run = biaslens.scan(images, labels=labels, model=Classifier(), out=out / "run", overwrite=True)
    print([(found.id, found.label, found.names, found.size, round(found.gap, 2)) for found in run.slices])
    options = {"prompt": "a {label}", "steps": 10, "guidance": 1.0, "attributes": out / "attributes.toml"}
    for cause in run.confirm(generator=out / "pipeline", label="circle", slices="s1", **options):
        print(cause.slice_ids, cause.attributes, cause.verdict, cause.effect, cause.ci, cause.pairs, cause.reason)
        print(
            "  ",
            {
                key: round(figure["value"], 3)
                for each in cause.quality.values()
                for key, figure in each.items()
                if isinstance(figure, dict)
            },
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/tiny"))
    main(parser.parse_args().out)
