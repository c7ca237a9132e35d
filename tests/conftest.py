import os
import shutil
from pathlib import Path

import pytest
import staged
from chat_server import KEY, serving
from hub import download_or_skip
from playwright.sync_api import sync_playwright
from pools import write_pool

from biaslens.app.cli import main
from biaslens.edits import networks, sources
from biaslens.embeddings import encoders
from biaslens.embeddings.encoders import DEFAULT_ENCODER, open_encoder
from biaslens.seeing.judges import choice


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["BIASLENS_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["BIASLENS_JUDGE"] = "none"  # for other processes, and for tests with the real encoder


@pytest.fixture(autouse=True)
def no_download(request, monkeypatch):
    """Only a test that is marked `hub` has the real default encoder, patch encoder, masks or judge."""
    if not request.node.get_closest_marker("hub"):
        monkeypatch.setattr(sources, "PatchEncoder", staged.PatchEncoder)
        monkeypatch.setattr(networks, "ObjectDetector", staged.ObjectDetector)
        monkeypatch.setattr(networks, "Segmenter", staged.Segmenter)
        local = choice.local_backend
        drawn = choice.Backend("", staged.Judge)
        monkeypatch.setattr(choice, "default_name", lambda: choice.DEFAULT_JUDGE)
        monkeypatch.setattr(
            choice, "local_backend", lambda name: drawn if name == choice.DEFAULT_JUDGE else local(name)
        )
        real = encoders.TransformersEncoder
        monkeypatch.setattr(
            encoders,
            "TransformersEncoder",
            lambda name, precision: staged.Encoder() if name == DEFAULT_ENCODER else real(name, precision),
        )


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with serving() as server:
        yield server


@pytest.fixture
def pool(tmp_path):
    return write_pool(tmp_path)


@pytest.fixture
def stage(tmp_path, monkeypatch):
    return staged.Stage(tmp_path, monkeypatch)


@pytest.fixture
def cli(capsys):
    """Run the program in this process; gives its exit status, stdout and stderr."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="module")
def tab():
    """Of Chromium, or of the Firefox that BIASLENS_FIREFOX names."""
    firefox = os.environ.get("BIASLENS_FIREFOX")
    if not (chromium := firefox or shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        if firefox:
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=firefox).new_page()
            return
        options = ["--disable-background-networking", "--disable-quic", "--disable-gpu"]
        yield playwright.chromium.launch(executable_path=chromium, args=options).new_page()


@pytest.fixture
def page(tab):
    """Fails the test if a script does, or if a class's name has run as one."""
    faults = []

    def note(fault):
        faults.append(fault)

    tab.set_viewport_size({"width": 1200, "height": 800})
    tab.on("pageerror", note)
    yield tab
    tab.remove_listener("pageerror", note)
    injected = tab.locator("img[src=x]").count()
    tab.goto("about:blank")
    assert (faults, injected) == ([], 0)


@pytest.fixture(scope="session")
def bench():
    folder = Path(os.environ.get("BIASLENS_BENCH", Path(__file__).parents[2] / "shared" / "bench"))
    if not folder.is_dir():
        pytest.skip("the benchmark's photos are not here; set BIASLENS_BENCH to their folder")
    return folder


@pytest.fixture(scope="session")
def natural():
    folder = Path(os.environ.get("BIASLENS_NATURAL", Path(__file__).parents[2] / "shared" / "natural"))
    if not folder.is_dir():
        pytest.skip("the photos with natural biases are not here; set BIASLENS_NATURAL to their folder")
    return folder


@pytest.fixture(scope="session")
def siglip():
    download_or_skip(DEFAULT_ENCODER)
    return open_encoder(DEFAULT_ENCODER, "fp32")


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """A folder with a small random CLIP: real loading code, no download."""
    import torch
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import CLIPConfig, CLIPImageProcessor, CLIPModel, CLIPProcessor, PreTrainedTokenizerFast

    folder = tmp_path_factory.mktemp("encoder")
    letters = Tokenizer(models.BPE({c: i for i, c in enumerate("_abcdefghijklmnopqrstuvwxyz")}, [], unk_token="_"))
    letters.pre_tokenizer = pre_tokenizers.Whitespace()
    tower = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = tower | {"vocab_size": 27, "max_position_embeddings": 24, "bos_token_id": 1, "eos_token_id": 2}
    torch.manual_seed(0)
    config = CLIPConfig(text_config=text, vision_config=tower | {"image_size": 32, "patch_size": 8}, projection_dim=32)
    CLIPModel(config).save_pretrained(folder)
    pixels = CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32)
    CLIPProcessor(pixels, PreTrainedTokenizerFast(tokenizer_object=letters, pad_token="_")).save_pretrained(folder)
    return str(folder)
