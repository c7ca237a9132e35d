"""Pools as data set tools export them, and images of more than 8 bits."""

import io
import json
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pydicom
import pytest
from PIL import Image
from pools import write_csv
from pydicom.data import get_testdata_file

from biaslens.inputs.images.decoding import UnreadableImage, load_image
from biaslens.inputs.pools.layouts import pool_on_disk
from biaslens.inputs.pools.pixel_ranges import with_pixel_ranges
from biaslens.inputs.scores.classes import ClassFinder, read_class_names
from biaslens.inputs.tables.table import Columns


def png(shade):
    Image.new("L", (8, 8), shade).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def opened(root):
    return pool_on_disk(root, None, Columns())


def pixels(pool):
    pool, notes = with_pixel_ranges(pool)
    return [np.asarray(load_image(each, None, pool.pixel_ranges)[0])[..., 0] for each in pool.sources], notes


def shard(path, labels, first_shade):
    images = [{"bytes": png(first_shade + row), "path": f"{row}.png"} for row in range(len(labels))]
    features = {"info": {"features": {"label": {"names": ["cat", "dog"], "_type": "ClassLabel"}}}}
    table = pa.table({"image": images, "label": labels}).replace_schema_metadata({"huggingface": json.dumps(features)})
    pq.write_table(table, write(path, b""))


@pytest.mark.parametrize("pattern", ["{}/0000.parquet", "data/{}-00000-of-00001.parquet"])
def test_parquet_shards_keep_every_image_and_their_splits(pattern, tmp_path):
    shard(tmp_path / pattern.format("train"), [0, 1], 10)
    shard(tmp_path / pattern.format("validation"), [1, 1], 20)
    shard(tmp_path / pattern.format("test"), [-1, -1], 30)
    write(tmp_path / "banner.png", png(0))
    pool = opened(tmp_path)
    shades = [each[0, 0] for each in pixels(pool)[0]]
    assert sorted(zip(shades, pool.labels, pool.columns["split"], strict=True)) == [
        (10, "cat", "train"),
        (11, "dog", "train"),
        (20, "dog", "validation"),
        (21, "dog", "validation"),
    ]
    assert '2 images of the split "test" have no labels' in pool.notes[0]


def test_roboflow_keeps_a_table_in_each_split(tmp_path):
    for split, row in (("train", (1, 0)), ("valid", (0, 1))):
        write(tmp_path / split / "a.png", png(0))
        write_csv(tmp_path / split / "_classes.csv", [("filename", " cat", " dog"), ("a.png", *row)])
    pool = opened(tmp_path)
    assert (pool.names, pool.columns["dog"]) == (["train/a.png", "valid/a.png"], ["0", "1"])
    assert pool.columns["split"] == ["train", "valid"]


def test_fiftyone_names_images_without_their_suffix(tmp_path):
    for name in "ab":
        write(tmp_path / "data" / f"{name}.png", png(0))
    (tmp_path / "labels.json").write_text(json.dumps({"classes": ["cat", "dog"], "labels": {"a": 1, "b": 0}}))
    pool = opened(tmp_path)
    assert (pool.names, pool.labels) == (["data/a.png", "data/b.png"], ["dog", "cat"])


def test_label_studio_puts_a_prefix_before_an_upload(tmp_path):
    write(tmp_path / "my cat.png", png(0))
    write_csv(tmp_path / "labels.csv", [("image", "choice", "id"), ("/data/upload/3/0a1b2c3d-my%20cat.png", "cat", 1)])
    pool = pool_on_disk(tmp_path, None, Columns(label="choice"))
    assert (pool.names, pool.labels) == (["my cat.png"], ["cat"])


def test_files_that_are_passed_over_are_counted(tmp_path):
    for name in ("cat/a.png", "dog/b.png", "dog/c.cr2", "dog/Thumbs.db"):
        write(tmp_path / name, png(0))
    assert opened(tmp_path).notes == ["1 file is not of an image format that is read, and is left out."]


@pytest.mark.parametrize(
    ("dtype", "suffix", "values", "shown"),
    [
        ("uint16", "png", (1024, 4095), [64, 255]),
        ("int32", "tif", (250, 500), [125, 250]),
        ("float32", "tif", (0.25, 1), [64, 255]),
        ("uint16", "png", (257, 65535), [1, 255]),
    ],
)
def test_deep_images_share_one_scale(dtype, suffix, values, shown, tmp_path):
    for number, value in enumerate(values):
        Image.fromarray(np.full((8, 8), value, dtype)).save(tmp_path / f"{number}.{suffix}")
    images, notes = pixels(opened(tmp_path))
    assert [each[0, 0] for each in images] == shown and bool(notes) == (dtype != "float32")


@pytest.mark.parametrize(("top", "stray"), [(1, 1.7), (3, 3), (255, 255)])
def test_floats_are_not_turned_black(top, stray, tmp_path):
    values = np.linspace(0, top, 2500, dtype="float32").reshape(50, 50)
    values[0, 0] = stray
    Image.fromarray(values).save(tmp_path / "a.tif")
    assert pixels(opened(tmp_path))[0][0].mean() == pytest.approx(127.5, abs=2)


@pytest.mark.parametrize(("name", "text"), [("labels.txt", b"cat\ndog\n"), ("labels.json", b'{"0": "cat"}')])
def test_a_list_of_classes_is_no_label_table(name, text, tmp_path):
    write(tmp_path / "a.png", png(0))
    write(tmp_path / name, text)
    assert opened(tmp_path).labels == [""]


def test_a_listed_label_may_hold_spaces(tmp_path):
    for name in "ab":
        write(tmp_path / f"{name}.png", png(0))
    write(tmp_path / "labels.txt", b"a.png golden retriever\nb.png pug\n")
    assert opened(tmp_path).labels == ["golden retriever", "pug"]


def test_padding_does_not_set_the_window_of_a_ct(tmp_path):
    file = sample("CT_small.dcm")
    padded = file.pixel_array.copy()
    padded[:40] = -2000
    file.PixelData = padded.tobytes()
    file.save_as(tmp_path / "ct.dcm")
    assert len(np.unique(pixels(opened(tmp_path))[0][0])) > 200


def sample(name):
    return pydicom.dcmread(get_testdata_file(name, download=False))


def test_a_ct_without_a_window_or_a_suffix_can_be_seen(tmp_path):
    sample("CT_small.dcm").save_as(tmp_path / "IM0001")
    [image], [note] = pixels(opened(tmp_path))
    assert len(np.unique(image)) > 200 and "DICOM files without a window" in note


@pytest.mark.parametrize("per_frame", [False, True])
def test_a_window_is_applied_as_the_standard_says(per_frame, tmp_path):
    file = sample("CT_small.dcm")
    window = pydicom.Dataset() if per_frame else file
    window.WindowCenter, window.WindowWidth = 30_000, 70_000  # far past the values that 16 bits can store
    if per_frame:
        file.PerFrameFunctionalGroupsSequence = [group := pydicom.Dataset()]
        group.FrameVOILUTSequence = [window]
    file.save_as(tmp_path / "ct.dcm")
    units = file.pixel_array * float(file.RescaleSlope) + float(file.RescaleIntercept)
    [image], notes = pixels(opened(tmp_path))
    assert np.abs(image - ((units - 29_999.5) / 69_999 + 0.5) * 255).max() <= 0.51 and not notes


def test_lossless_jpeg_in_dicom_is_decoded(tmp_path):
    sample("SC_rgb_jpeg_gdcm.dcm").save_as(tmp_path / "a.dcm")
    assert np.ptp(pixels(opened(tmp_path))[0][0]) == 255


def test_imagenet_classes_of_one_name_are_told_apart():
    from torchvision.models import ResNet18_Weights

    finder = ClassFinder(ResNet18_Weights.DEFAULT.meta["categories"])
    assert [finder.find(each) for each in ("n02012849", "n03126707", "n03710721")] == [[134], [517], [639]]


def test_numbered_class_names_are_put_in_order(tmp_path):
    finder = ClassFinder(read_class_names(write(tmp_path / "labels.txt", b"1 dog\n0 cat\n")))
    assert (finder.find("cat"), finder.find("dog")) == ([0], [1])


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_twelve_bits_of_colour_fill_the_range(suffix, tmp_path):
    import imagecodecs

    pixels = np.broadcast_to(np.array([4095, 2048, 16], np.uint16), (8, 8, 3)).copy()
    encode = imagecodecs.png_encode if suffix == "png" else imagecodecs.tiff_encode
    (tmp_path / f"a.{suffix}").write_bytes(encode(pixels))
    pool, _ = with_pixel_ranges(pool_on_disk(tmp_path, None, Columns()))
    assert load_image(pool.sources[0], None, pool.pixel_ranges)[0].getpixel((0, 0)) == (255, 128, 1)


def test_deep_colour_is_turned_upright():
    import imagecodecs

    pixels = np.arange(18, dtype=np.uint16).reshape(2, 3, 3) * 3000
    exif = Image.Exif()
    exif[274] = 6
    chunk = b"eXIf" + exif.tobytes()[6:]
    data = bytes(imagecodecs.png_encode(pixels))
    data = data[:33] + (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) + data[33:]
    assert np.array_equal(load_image(data)[0], np.rint(np.rot90(pixels, -1) / 257))


def test_many_bands_are_refused_by_their_number():
    import imagecodecs

    with pytest.raises(UnreadableImage, match="13 bands"):
        load_image(
            bytes(
                imagecodecs.tiff_encode(
                    np.ones((32, 32, 13), np.uint16), photometric="minisblack", planarconfig="contig", extrasample=0
                )
            )
        )


def dicom(values, bits=16, **elements):
    from pydicom import Dataset, FileMetaDataset, uid

    file = Dataset()
    file.file_meta = FileMetaDataset()
    file.SOPClassUID, file.SOPInstanceUID = uid.SecondaryCaptureImageStorage, uid.generate_uid()
    file.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    file.update({"Rows": 1, "Columns": len(values), "SamplesPerPixel": 1, "PhotometricInterpretation": "MONOCHROME2"})
    file.update({"BitsAllocated": bits, "BitsStored": bits, "HighBit": bits - 1, "PixelRepresentation": 0, **elements})
    file.PixelData = np.array(values, f"<u{bits // 8}").tobytes()
    file.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


def test_dicom_of_every_depth_and_with_empty_elements():
    from pydicom import Dataset

    def shown(data, high=400):
        return np.asarray(load_image(data, None, {"DICOM files without a window": (0, high)})[0])[0, :, 0].tolist()

    assert shown(dicom([0, 100, 200, 255], 8), 4000) == [0, 100, 200, 255]
    assert shown(dicom([0, 100_000, 300_000, 400_000], 32), 400_000) == [0, 64, 191, 255]
    assert shown(dicom([0, 100, 300, 400], WindowCenter=5, WindowWidth=0)) == [0, 64, 191, 255]
    empty = {"VOILUTFunction": None, "RescaleSlope": None, "RescaleIntercept": None}
    assert shown(dicom([0, 100, 300, 400], WindowCenter=200.5, WindowWidth=401, **empty)) == [0, 64, 191, 255]
    table = Dataset()
    table.LUTDescriptor = [512, 0, 8]
    table.add_new("LUTData", "US", (np.arange(512) // 2).tolist())
    assert shown(dicom([0, 100, 300, 4000], VOILUTSequence=[table])) == [0, 50, 150, 255]
