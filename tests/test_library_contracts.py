"""Where a library's or a format's own behaviour would surprise."""

from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from PIL import Image

import biaslens
from biaslens import BiaslensError
from biaslens.core.hub import cached_first
from biaslens.embeddings.encoders import ImageEncoder
from biaslens.inputs.pools.objects import open_pool
from biaslens.inputs.tables.table import Columns

PICTURE = Image.fromarray(np.random.default_rng(0).integers(0, 255, (32, 32, 3), np.uint8))


@pytest.mark.parametrize(("status", "said"), [(401, "private or gated.*HF_TOKEN"), (429, "how often it is asked")])
def test_the_hubs_refusals_are_named(status, said):
    def load():
        refusal = OSError("refused")
        refusal.response = SimpleNamespace(status_code=status)
        raise OSError("check your connection") from refusal

    with pytest.raises(ConnectionError, match=said):
        cached_first(load)


def test_an_image_only_encoder_is_steady_and_has_all_its_weights(tmp_path):
    from safetensors.torch import load_file, save_file
    from transformers import ViTImageProcessor, ViTMAEConfig, ViTMAEModel

    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    ViTMAEModel(ViTMAEConfig(**shape, image_size=32, patch_size=8)).save_pretrained(tmp_path)
    ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(tmp_path)
    one, other = ImageEncoder(str(tmp_path), "fp32").embed_images([PICTURE, PICTURE])
    assert one == pytest.approx(other, abs=1e-4)
    weights = load_file(tmp_path / "model.safetensors")
    save_file({key: value for key, value in weights.items() if "attention" not in key}, tmp_path / "model.safetensors")
    with pytest.raises(BiaslensError, match="has no weights for"):
        ImageEncoder(str(tmp_path), "fp32").embed_images([PICTURE])


@pytest.mark.parametrize("front", ["{}\n", "license: mit\nmodel-index: []\n"])
def test_empty_metadata_takes_the_results(front, pool, tmp_path):
    (card := tmp_path / "README.md").write_text(f"---\n{front}---\n# A model\n")
    biaslens.scan(pool.images, **pool.given).card(card, metadata=True)
    metadata = yaml.safe_load(card.read_text().split("---\n")[1])
    assert metadata["model-index"][0]["results"] and ("license" in metadata) == ("license" in front)


def test_a_list_of_urls_is_read_and_several_or_streamed_data_sets_are_named():
    import fsspec
    from datasets import Dataset, DatasetDict

    with fsspec.open("memory://photos/a.png", "wb") as file:
        PICTURE.save(file, "PNG")
    assert open_pool(["memory://photos/a.png"], ["cat"], Columns()).readable(0)
    data = Dataset.from_dict({"label": [0]})
    for given, said in ((DatasetDict(test=data), 'mapping of "test"'), (data.to_iterable_dataset(), "a stream")):
        with pytest.raises(BiaslensError, match=said):
            open_pool(given, None, Columns())
