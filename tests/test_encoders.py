import json
import sqlite3
from types import SimpleNamespace

import numpy as np
import pytest
from huggingface_hub import constants
from PIL import Image

import biaslens
from biaslens import BiaslensError
from biaslens.app.demo import backdrop
from biaslens.core.hub import cached_first, require_tokenizer_files
from biaslens.embeddings import compiled
from biaslens.embeddings.bank import CAPTIONS_FILE, VECTORS_FILE, load_bank
from biaslens.embeddings.cache import CachedEncoder
from biaslens.embeddings.encoders import DEFAULT_ENCODER, open_encoder
from biaslens.embeddings.people import PROMPTS
from biaslens.inputs.captions import CATEGORIES, read_captions

PHOTOS = [backdrop("chelsea"), backdrop("coffee")]


def test_the_shipped_vectors_cover_the_bank():
    captions = read_captions(CAPTIONS_FILE)
    assert len({caption.text for caption in captions}) == len(captions) >= 1000
    assert {caption.category for caption in captions} == set(CATEGORIES)
    assert np.load(VECTORS_FILE)["prompt"].tolist() == [caption.prompt for caption in captions] + PROMPTS, (
        "run scripts/embed_captions.py"
    )


@pytest.mark.hub
def test_the_shipped_vectors_are_the_encoders(siglip):
    bank = load_bank(siglip)
    fresh = siglip.embed_texts([caption.prompt for caption in bank.captions[::100]])
    assert (fresh * bank.vectors[::100]).sum(axis=1).min() > 0.999


def test_a_tokenizer_that_is_only_partly_downloaded_is_not_trusted(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    repository = tmp_path / "models--org--name"
    (repository / "snapshots" / "abc").mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("abc")

    def load():
        require_tokenizer_files("org/name")
        return "from the cache" if constants.HF_HUB_OFFLINE else "from the hub"

    assert cached_first(load) == "from the hub"
    (repository / "snapshots" / "abc" / "tokenizer_config.json").write_text("{}")
    assert cached_first(load) == "from the cache"


@pytest.mark.hub
def test_users_captions_name_slices(siglip, pool, tmp_path):
    (tmp_path / "captions.txt").write_text("[demographic]\na dim, dark photo\n", encoding="utf-16")
    run = biaslens.scan(pool.images, **pool.given, captions=tmp_path / "captions.txt")
    assert "a dim, dark photo" in run.slices[0].names


@pytest.mark.hub
def test_open_clip_gives_the_same_vectors_from_the_same_weights(siglip, tmp_path):
    import open_clip
    from safetensors.torch import save_file
    from siglip_to_open_clip import converted

    weights, tokenizer = converted(DEFAULT_ENCODER)
    config = open_clip.get_model_config("ViT-B-16-SigLIP")
    config["text_cfg"]["hf_tokenizer_name"] = DEFAULT_ENCODER
    pixels = {"mean": [0.5] * 3, "std": [0.5] * 3, "interpolation": "bicubic", "resize_mode": "squash"}
    (tmp_path / "open_clip_config.json").write_text(json.dumps({"model_cfg": config, "preprocess_cfg": pixels}))
    tokenizer.save_pretrained(tmp_path)
    with pytest.raises(BiaslensError, match="cannot be loaded"):  # and does not go on with random weights
        open_encoder(f"local-dir:{tmp_path}").embed_images(PHOTOS)
    save_file(weights, tmp_path / "open_clip_model.safetensors")
    encoder = open_encoder(f"local-dir:{tmp_path}", "fp32")
    texts = ["a close-up of a cat", "a cup of coffee"]
    images = encoder.embed_images(PHOTOS)
    words = encoder.embed_texts(texts)
    (tmp_path / "open_clip_model.safetensors").unlink()
    assert (images * siglip.embed_images(PHOTOS)).sum(axis=1).min() > 0.999
    assert (words * siglip.embed_texts(texts)).sum(axis=1).min() > 0.999
    assert (images @ words.T).argmax(axis=1).tolist() == [0, 1]


def test_siglip_2_gets_lower_case_and_is_not_asked_for_a_sentencepiece_model(tmp_path, monkeypatch):
    from tokenizers import Tokenizer, models
    from transformers import PreTrainedTokenizerFast, SiglipConfig, SiglipModel

    tower = {"hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = SiglipConfig(text_config=tower | {"vocab_size": 256_000}, vision_config=tower)
    letters = Tokenizer(models.BPE({letter: number for number, letter in enumerate("_aAbB")}, []))
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=letters, pad_token="_")
    encoder = open_encoder("org/name", "fp32")
    monkeypatch.setattr(encoder, "_load", lambda: (SiglipModel(config), SimpleNamespace(tokenizer=tokenizer)))
    capitals, small, other = encoder.embed_texts(["AB", "ab", "ba"])
    assert np.allclose(capitals, small, atol=1e-6) and not np.allclose(small, other, atol=1e-6)

    config.save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text("{}")
    asked = []
    monkeypatch.setattr(compiled, "model_file", lambda _, name: asked.append(name) or tmp_path / name)
    assert not compiled.CompiledEncoder("org/name", "").has_texts and "spiece.model" not in asked


def test_a_siglip_folder_may_keep_its_image_settings_in_processor_config(tmp_path):
    pixels = {"size": {"height": 32, "width": 32}, "resample": 3, "image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (tmp_path / "config.json").write_text('{"vision_config": {}}')
    (tmp_path / "processor_config.json").write_text(json.dumps({"image_processor": pixels}))
    patches = compiled.CompiledEncoder(str(tmp_path), "")._patches(Image.new("RGB", (9, 9), "white"))
    assert patches.shape == (4, 768) and (patches == 2).all()


@pytest.mark.parametrize(("tag", "quick"), [("openai", True), ("laion2b_s34b_b79k", False)])
def test_open_clip_gets_the_activation_that_its_weights_were_trained_with(tag, quick, monkeypatch):
    import open_clip

    monkeypatch.setattr(open_clip, "create_model_and_transforms", lambda *_, **named: (named, None, None))
    monkeypatch.setattr(open_clip, "get_tokenizer", str)
    encoder = open_encoder(f"ViT-B-32:{tag}", "fp32")
    assert encoder._load()[0]["force_quick_gelu"] == ("quickgelu" in encoder.fingerprint) == quick


@pytest.mark.parametrize("damage", ["an entry", "the file"])
def test_a_damaged_cache_is_embedded_again(damage, tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.setenv("BIASLENS_CACHE", str(tmp_path))
    expected = CachedEncoder(open_encoder(tiny_encoder)).embed_images(PHOTOS)
    [file] = tmp_path.rglob("*.sqlite")
    if damage == "an entry":
        with sqlite3.connect(file) as database:
            database.execute("UPDATE vectors SET vector = zeroblob(64) WHERE rowid = 1")
    else:
        file.write_bytes(b"not a database" * 100)
    for embedded in (1 if damage == "an entry" else 2, 0):
        encoder = CachedEncoder(open_encoder(tiny_encoder))
        assert encoder.embed_images(PHOTOS) == pytest.approx(expected, abs=1e-3)
        assert encoder.embedded == embedded


def test_pickled_embeddings_are_refused(pool):
    np.savez(pool.embeddings, file_name=np.array(pool.names, dtype=object), embedding=pool.vectors)
    with pytest.raises(BiaslensError, match=r"embeddings\.npz.*never loaded"):
        biaslens.scan(pool.images, **pool.given)


def test_two_embeddings_for_one_image_are_an_error(pool):
    names = [f"{split}/{name}" for split in ("train", "val") for name in pool.names]
    np.savez(pool.embeddings, file_name=names, embedding=np.r_[pool.vectors, -pool.vectors])
    with pytest.raises(BiaslensError, match=r'two embeddings for "cat/000.png"'):
        biaslens.scan(pool.images, **pool.given)
