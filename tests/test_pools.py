import io
import json
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from pools import write_csv

import biaslens
from biaslens import BiaslensError
from biaslens.inputs.images import decoding
from biaslens.inputs.images.decoding import UnreadableImage, load_image
from biaslens.inputs.pools.objects import open_pool
from biaslens.inputs.pools.splits import audited_rows
from biaslens.inputs.tables.table import Columns


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".heic"):  # which biaslens's HEIF library only decodes
            (root / name).write_bytes((Path(__file__).parent / "files" / "red.heic").read_bytes())
        else:
            Image.new("RGB", (16, 16), "red").save(root / name)
    return root


def opened(pool, labels=None, **columns):
    found = open_pool(pool, labels, Columns(**columns))
    assert all(found.readable(row) for row in range(len(found)))
    return found


def labelled(pool, labels=None, **columns):
    found = opened(pool, labels, **columns)
    return dict(zip(found.names, found.labels, strict=True))


def encoded(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def test_every_image_is_used_once_in_one_order(tmp_path):
    names = ["001/B.JPG", "001/a.Jpeg", "NA/c.webp", "NA/deep/d.tiff", "été/e.heic"]
    make(tmp_path, *names, "NA/.ipynb_checkpoints/c.png", "__MACOSX/NA/c.png")
    for stray in (".DS_Store", "NA/._a.jpg", "NA/Thumbs.db"):
        (tmp_path / stray).write_bytes(b"\0\5")
    (tmp_path / "NA" / "loop").symlink_to(tmp_path)
    assert list(labelled(tmp_path).items()) == [(name, name.split("/")[0]) for name in names]


def test_split_folders(tmp_path):
    pool = opened(make(tmp_path, "train/cat/a.jpg", "val/cat/a.jpg", "val/dog/b.jpg"))
    assert (pool.labels, pool.columns) == (["cat", "cat", "dog"], {"split": ["train", "val", "val"]})


def test_imagefolder_metadata_is_relative_to_each_split_and_overrules_folders(tmp_path):
    make(tmp_path, "train/x/a.jpg", "test/x/a.jpg")
    for split, label in (("train", "cat"), ("test", "dog")):
        (tmp_path / split / "metadata.jsonl").write_text(json.dumps({"file_name": "x/a.jpg", "label": label}))
    assert labelled(tmp_path) == {"test/x/a.jpg": "dog", "train/x/a.jpg": "cat"}


def test_waterbirds(tmp_path):
    make(tmp_path, "001.Albatross/a.jpg", "002.Crow/b.jpg")
    header = ["img_id", "img_filename", "y", "split", "place", "place_filename"]
    write_csv(
        tmp_path / "metadata.csv",
        [header, [1, "001.Albatross/a.jpg", 1, 2, 0, "/b/1.jpg"], [2, "002.Crow/b.jpg", 0, 0, 1, "/o/2.jpg"]],
    )
    pool = opened(tmp_path)
    assert (pool.labels, pool.columns["place"]) == (["1", "0"], ["0", "1"])
    assert [audited_rows(pool, split)[0].tolist() for split in (None, "test", "2", "train")] == [[0], [0], [0], [1]]


def test_coco(tmp_path):
    make(tmp_path, "images/a.jpg", "images/b.jpg")
    boxes = [{"image_id": 7, "category_id": 18, "bbox": [0, 0, 9, 9]}, {"image_id": 7, "category_id": 1, "area": 4}]
    files = [{"id": 7, "file_name": "a.jpg"}, {"id": 8, "file_name": "b.jpg"}]
    kinds = [{"id": 1, "name": "person"}, {"id": 18, "name": "dog"}]
    (tmp_path / "_annotations.coco.json").write_text(
        json.dumps({"images": files, "annotations": boxes, "categories": kinds})
    )
    assert labelled(tmp_path) == {"images/a.jpg": "dog"}


def test_hugging_face_data_sets_and_their_parquet(tmp_path):
    import datasets

    features = datasets.Features({"image": datasets.Image(), "label": datasets.ClassLabel(names=["cat", "dog"])})
    cells = [{"bytes": encoded(Image.new("RGB", (8, 8), colour)), "path": None} for colour in ("red", "blue")]
    dataset = datasets.Dataset.from_dict({"image": cells, "label": [1, 0]}, features)
    dataset.to_parquet(tmp_path / "test-00000.parquet")
    assert (
        labelled(dataset) == labelled(tmp_path) == labelled(tmp_path / "test-00000.parquet") == {"0": "dog", "1": "cat"}
    )


def test_python_objects(tmp_path):
    from torchvision.datasets import FakeData, ImageFolder

    paths = [make(tmp_path, name) / name for name in ("cat/a.jpg", "dog/b.jpg")]
    frame = pd.DataFrame({"path": paths, "kind": ["cat", "dog"], "site": [1, 2]})
    assert (
        labelled(paths)
        == labelled(frame, label="kind")
        == labelled(ImageFolder(tmp_path))
        == {"cat/a.jpg": "cat", "dog/b.jpg": "dog"}
    )
    assert list(labelled(FakeData(3, (3, 8, 8)))) == ["0", "1", "2"]


def test_repeated_and_blank_rows(tmp_path):
    make(tmp_path, "a.jpg", "b.jpg")
    rows = [("Image", "Class"), ("a.jpg", "NA"), ("b.jpg", "001")]
    pool = opened(tmp_path, write_csv(tmp_path / "t.csv", [*rows, ("./a.jpg", "NA")]))
    assert pool.labels == ["NA", "001"]
    assert "count once" in pool.notes[0]
    with pytest.raises(BiaslensError, match=r'row 2 and .*row 4 disagree about "a.jpg"'):
        opened(tmp_path, write_csv(tmp_path / "t.csv", [*rows, ("a.jpg", "001")]))
    with pytest.raises(BiaslensError, match=r'row 4: the label of "c.jpg" is blank'):
        opened(tmp_path, write_csv(tmp_path / "t.csv", [*rows, ("c.jpg", " ")]))


def test_names_that_fit_no_image_or_several_are_refused(tmp_path):
    make(tmp_path, "cat/a.jpg", "dog/a.jpg")
    rows = [("file_name", "label"), ("cat/a.jpg", "cat"), ("b.jpg", "dog")]
    assert len(open_pool(tmp_path, write_csv(tmp_path / "t.csv", rows), Columns())) == 2  # a scan skips the second
    with pytest.raises(BiaslensError, match=r'row 3: "b.jpg" is not in .* nor are 1 other'):
        opened(tmp_path, write_csv(tmp_path / "t.csv", [*rows, ("c.jpg", "dog")]))
    with pytest.raises(BiaslensError, match=r'row 4: "a.jpg" could be "cat/a.jpg", "dog/a.jpg"'):
        opened(tmp_path, write_csv(tmp_path / "t.csv", [*rows, ("a.jpg", "dog")]))


def test_the_order_of_rows_never_changes_the_findings(pool, tmp_path):
    expected = biaslens.scan(pool.images, **pool.given).audit
    rng = random.Random(0)
    header, *lines = pool.scores.read_text().splitlines()
    pool.scores.write_text("\n".join([header, *rng.sample(lines, len(lines))]))
    rows = rng.sample(list(zip(pool.names, pool.labels, strict=True)), len(lines))
    found = biaslens.scan(
        pool.images, labels=write_csv(tmp_path / "l.csv", [("file_name", "label"), *rows]), **pool.given
    ).audit
    assert replace(found, provenance=replace(found.provenance, options=expected.provenance.options)) == expected


def test_pictures_are_what_a_training_loader_gives():
    grey = np.array([[0, 100], [200, 255], [50, 150]], dtype=np.uint8)
    upright = Image.fromarray(grey)
    exif = Image.Exif()
    exif[274] = 6
    hidden = np.dstack([grey] * 3 + [np.where(grey == 100, 0, 255)]).astype(np.uint8)
    forms = [
        encoded(upright.rotate(90, expand=True), exif=exif),
        encoded(Image.fromarray(grey.astype(np.uint16) * 257)),
        encoded(Image.fromarray(grey.astype(np.float32) / 255), "TIFF"),
        encoded(upright.convert("CMYK"), "TIFF"),
        encoded(upright.convert("P", palette=Image.Palette.ADAPTIVE)),
        encoded(Image.fromarray(hidden)),
    ]
    for form in forms:
        assert np.array_equal(load_image(form)[0], upright.convert("RGB"))


def test_an_image_past_the_limit_is_skipped_undecoded(monkeypatch):
    monkeypatch.setattr(decoding, "MAX_PIXELS", 100)
    with pytest.raises(UnreadableImage, match="more than 100 pixels"):
        load_image(encoded(Image.new("L", (11, 11)))[:45])  # decoding would find it truncated
