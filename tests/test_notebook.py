"""The Python API as a notebook uses it: objects in, pictures and tables out."""

import copy
import re
from pathlib import Path

import numpy as np
import pytest
import staged
import torch
from networks import colour_reader, write_squares
from PIL import Image
from pools import write_pool

import biaslens
from biaslens import BiaslensError
from biaslens.app.options.checks import checked
from biaslens.core.store import as_json
from biaslens.models.classifier import ModuleClassifier
from biaslens.models.options import ModelOptions

DOCS = Path(__file__).parents[1] / "docs"


class Brightness:
    """An image-only encoder, with noise of each image's own."""

    def embed_images(self, images):
        pixels = [np.asarray(image) for image in images]
        noise = [np.random.default_rng(int(each.sum())).normal(0, 0.1, 24) for each in pixels]
        return torch.tensor(np.c_[[each.mean() < 60 for each in pixels], noise])


class Words:
    """Has the two methods, and nothing else."""

    embed_images = staticmethod(staged.Encoder().embed_images)
    embed_texts = staticmethod(staged.Encoder().embed_texts)


def test_a_run_and_its_slices_show_pictures_and_give_tables(tmp_path):
    pool = write_pool(tmp_path, classes=("<b>cat", "dog"))
    run = biaslens.scan(pool.images, **pool.given)
    [found] = run.slices
    for shown in run._repr_html_(), found._repr_html_(), run.search("a dark photo")[0]._repr_html_():
        assert shown.count("data:image/jpeg") >= 8 and "<b>" not in shown and "wrong on 17 of" in shown
    assert [np.mean(image) < 60 for image in found.images()] == [True] * 17 and len(found.images(3)) == 3
    assert found.to_pandas().file_name.tolist() == found.members
    images = run.to_pandas("images")
    assert set(images[images.slices.map(bool)].file_name) == pool.truth and images.correct.sum() == 83
    assert run.to_pandas().loc[0, ["id", "size"]].tolist() == ["s1", 17] and run.to_pandas("causes").empty
    assert "_view" not in vars(found) and b"_view" not in as_json(found) and copy.deepcopy(found) == found


def test_the_causes_of_a_stored_run_make_a_table():
    run = biaslens.load(DOCS.parent / "tests" / "runs" / "format-1")
    assert run.to_pandas("causes").verdict.tolist() == [each.verdict for each in run.causes] != []


def test_a_private_run_shows_no_picture_in_a_notebook(pool):
    run = biaslens.scan(pool.images, **pool.given, private=True)
    for shown in run._repr_html_(), run.slices[0]._repr_html_():
        assert "wrong on 17 of 17" in shown and "<img" not in shown and ".png" not in shown
    for call in run.slices[0].images, run.slices[0].to_pandas, lambda: run.to_pandas("images"):
        with pytest.raises(BiaslensError, match="private"):
            call()


@pytest.mark.parametrize("last", [torch.nn.Dropout(0.9), torch.nn.Softmax(1)])
def test_a_plain_module_gives_its_own_scores_and_is_left_as_it_was(tmp_path, last):
    write_squares(tmp_path, 12)
    reader = colour_reader(1)
    module = torch.nn.Sequential(reader.module, last).train()
    given = {"pool": tmp_path / "images", "embeddings": tmp_path / "embeddings.npz"}
    with pytest.raises(BiaslensError, match="transform="):
        biaslens.scan(**given, model=module, classes=reader.classes)
    biaslens.scan(**given, model=module, transform=reader.preprocess, classes=reader.classes, out=tmp_path / "run")
    run = biaslens.load(tmp_path / "run")
    expected = biaslens.scan(**given, model=reader).to_pandas("images").confidence
    assert run.to_pandas("images").confidence.tolist() == pytest.approx(expected.tolist(), abs=1e-5)
    explained = run.explain(model=module, transform=reader.preprocess, masks=tmp_path / "masks", images=4)
    assert explained["method"] == "grad-cam" and module.training and last.training


def test_any_object_with_two_methods_is_an_encoder(pool, tmp_path):
    assert isinstance(Words(), biaslens.Encoder) and not isinstance(Brightness(), biaslens.Encoder)
    run = biaslens.scan(pool.images, scores=pool.scores, encoder=Words(), out=tmp_path / "run")
    assert set(run.slices[0].members) == pool.truth and run.search("a dark photo")
    with pytest.raises(BiaslensError, match=r"load\(run, encoder="):
        biaslens.load(run.path).search("a dark photo")
    assert biaslens.load(run.path, encoder=Words()).search("a dark photo") == run.search("a dark photo")


def test_an_image_only_encoder_finds_what_the_naming_one_cannot_see(pool):
    """Only its vectors set the weak images apart."""
    rng = np.random.default_rng(0)
    weak = (np.arange(100) % 3 == 1) & (np.arange(100) < 50)
    features = rng.normal(0, 0.1, (100, 24)) + np.eye(24)[1] + weak[:, None] * np.eye(24)[0]
    given = {"labels": pool.labels, "scores": rng.uniform(0.7, 1, 100) - 0.6 * weak}
    files = [pool.images / name for name in pool.names]
    run = biaslens.scan(files, **given, embeddings=features, encoder=Brightness())
    assert sorted(Path(name).name for name in run.slices[0].members) == [f"{row:03}.png" for row in range(1, 50, 3)]
    assert (run.audit.provenance.encoder, run.audit.provenance.image_encoder) == (
        staged.Encoder.name,
        "object:Brightness",
    )


def test_an_image_only_model_finds_slices_that_the_default_names(pool, cli, tmp_path):
    from transformers import BitImageProcessor, Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, image_size=28)
    Dinov2Model(config).save_pretrained(tmp_path / "dino")
    BitImageProcessor(size={"shortest_edge": 28}, crop_size=28).save_pretrained(tmp_path / "dino")
    assert cli(*pool.arguments(tmp_path / "run"), "--encoder", tmp_path / "dino")[0] == 0
    run = biaslens.load(tmp_path / "run")
    assert set(run.slices[0].members) == pool.truth and "dark" in run.slices[0].names[0]
    assert run.audit.provenance.image_encoder == str(tmp_path / "dino")


def test_a_generator_can_be_an_object(stage):
    class Grey:
        name, keeps_subject, uses_masks = "my grey", True, False

        def can_apply(self, attribute):
            return attribute.name == "grayscale"

        def suits(self, attribute):
            return True

        def apply(self, job, image, edits):
            return biaslens.Edited(image.convert("L").convert("RGB") if any(e.strength for e in edits) else image)

    run = stage.scan("grayscale")
    with pytest.raises(BiaslensError, match=r"biaslens\.Generator"):
        run.confirm(generator=lambda image: image)
    causes = run.confirm(generator=Grey(), trials=0, slices="s1")
    assert [each.verdict for each in causes if each.generator == "my grey"] == ["confirmed"]


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"alpha": "0.05"}, "alpha is '0.05'. Give a number."),
        ({"alpha": 3}, "alpha is 3. Give"),
        ({"seed": 1.5}, "Give a whole number"),
        ({"private": "no"}, "Give True or False"),
        ({"out": 7}, "Give a string or a path"),
        ({"mean": 0.5}, "mean is 0.5. Give a list."),
        ({"class_map": 3}, "Give a dict or a string or a path."),
        ({"alpha": None, "attribute": None, "seed": -1}, "seed is -1."),
        ({"min_group": 5}, "min_group= goes with private=True."),
        ({"scores": None}, "as model=, or its outputs as scores=."),
        ({"encoder": 7}, "The encoder is of type int"),
    ],
)
def test_wrong_arguments_fail_in_the_words_of_python_before_a_file_is_read(wrong, message):
    with pytest.raises(BiaslensError, match=re.escape(message)):
        biaslens.scan("no such folder", **{"scores": "no such file"} | wrong)


def test_the_command_line_names_flags_and_quoted_text_is_kept(cli):
    assert "--alpha is 3" in cli("scan", "pool", "--scores", "s.csv", "--out", "run", "--alpha", 3)[2]

    @checked
    def refuses():
        raise BiaslensError('"a --out b" is in x --out/z. Give --from.')

    with pytest.raises(BiaslensError) as raised:
        refuses()
    assert str(raised.value) == '"a --out b" is in x --out/z. Give source=.'
    with pytest.raises(TypeError, match="Did you mean 'masks'"):
        biaslens.load(DOCS.parent / "tests" / "runs" / "format-1").confirm(mask="masks")


def follow_recipe(library, **names):
    [code] = re.findall(rf"```py\n(import {library}.*?)```", (DOCS / "notebook.md").read_text(), re.DOTALL)
    exec(code, names)
    return names


def test_the_mlflow_recipe(pool, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path / 'mlflow.db'}")
    run = biaslens.scan(pool.images, **pool.given)
    logged = follow_recipe("mlflow", run=run)["mlflow"].last_active_run()
    assert logged.data.metrics["s1/gap"] == run.slices[0].gap
    assert [file.read_text() for file in tmp_path.rglob("biaslens/report.html")] == [run.report()]


def test_the_fiftyone_recipe(pool, tmp_path, monkeypatch):
    monkeypatch.setenv("FIFTYONE_DO_NOT_TRACK", "true")
    monkeypatch.setenv("FIFTYONE_DATABASE_DIR", str(tmp_path / "database"))
    pytest.importorskip("fiftyone", reason="FiftyOne needs a MongoDB server, so it is no development dependency")
    worst = follow_recipe("fiftyone", run=biaslens.scan(pool.images, **pool.given), photos=pool.images)["worst"]
    assert set(worst.values("filepath")) == {str(pool.images / name) for name in pool.truth}


def test_a_url_that_gives_nothing_is_skipped_like_a_missing_file(pool):
    import fsspec

    urls = [f"memory://photos/{name}" for name in pool.names]
    for url, name in zip(urls[1:], pool.names[1:], strict=True):
        fsspec.filesystem("memory").pipe(url, (pool.images / name).read_bytes())
    labels = [name.partition("/")[0] for name in pool.names]
    run = biaslens.scan(urls, labels=labels, scores=pool.confidence, embeddings=np.load(pool.embeddings)["embedding"])
    assert (run.audit.provenance.images, [each.file for each in run.audit.skipped]) == (len(urls) - 1, ["0"])


def test_a_modules_dict_is_read_by_its_keys_and_not_by_their_order():
    class Named(torch.nn.Module):
        def __init__(self, *keys):
            super().__init__()
            self.keys = keys

        def forward(self, pixels):
            return {key: torch.full((len(pixels), 2), float(place)) for place, key in enumerate(self.keys)}

    def scores(*keys):
        options = ModelOptions(transform=lambda _: torch.zeros(3), classes=["a", "b"])
        return ModuleClassifier(Named(*keys), options)([Image.new("RGB", (8, 8))]).tolist()

    assert scores("features", "out") == [[1, 1]]
    with pytest.raises(BiaslensError, match='Put the scores under "logits"'):
        scores("features", "head")
