"""What a scan takes from the pixels is the same in any batch and on any device, and on the scale of stored runs."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageOps

from biaslens.embeddings.compiled import calibration_photos
from biaslens.pipeline import pixels
from biaslens.pipeline.measures import measure
from biaslens.pipeline.pixels import pixel_tables, reduced


def tables(images, in_torch=False):
    return pixel_tables(list(map(reduced, images)), in_torch=in_torch)


@pytest.fixture(scope="module")
def images():
    photos = calibration_photos()
    odd = [photos[0].resize(size) for size in ((1, 1), (5, 300), (60, 47), (500, 375))]
    framed = [ImageOps.expand(photos[1], border, "black") for border in ((0, 30), (30, 0))]
    return [*photos[:4], *odd, *framed, *photos[4:], Image.new("RGB", (300, 300), (200, 30, 77))]


def test_the_measures_are_on_the_scale_of_stored_runs():
    letterboxed = ImageOps.expand(calibration_photos()[1], (0, 30), "black")
    of_format_2 = [4.497, 5.509, 0, 5.509, -3.411, 0.9, -0.877, 0.473, 0.141, 0.64, 0.621, -0.237, 11.061, 0.32]
    of_format_2 += [-2.582, 0.051, 0.092, 0.002, 0.446, 0.228]
    assert measure(letterboxed) == pytest.approx(of_format_2, abs=0.002)


def test_a_logo_has_the_patches_that_stored_runs_are_matched_by():
    photo = calibration_photos()[4].resize((400, 300))
    for box, colour in (
        ((330, 40, 358, 68), (220, 20, 20)),
        ((341, 43, 347, 65), "white"),
        ((333, 51, 355, 57), "white"),
    ):
        ImageDraw.Draw(photo).rectangle(box, colour)
    [patches] = tables([photo])["patches"].astype(int)
    of_format_2 = {(214, 37, 2340), (126, 56, 651), (18, 85, 6132), (220, 40, 4528), (153, 99, 1275), (128, 139, 270)}
    assert of_format_2 <= {(*each[-2:], each[:-2].sum()) for each in patches}


def test_an_images_values_do_not_depend_on_its_batch(images):
    together = tables(images)
    for row, image in enumerate(images):
        for name, alone in tables([image]).items():
            assert np.array_equal(alone[0], together[name][row]), (name, row)


def test_torch_gives_what_numpy_does(images):
    ours, theirs = tables(5 * images), tables(5 * images, in_torch=True)
    assert {name: each.dtype for name, each in ours.items()} == {name: each.dtype for name, each in theirs.items()}
    for name in ("measures", "layouts"):
        assert np.allclose(ours[name], theirs[name], atol=0.002)
    for name in ("patches", "detail"):  # rounding can break a tie
        assert np.mean(ours[name] == theirs[name]) > 0.98


def test_a_device_gets_the_common_sizes_in_batches_that_fit(images, monkeypatch):
    def on_a_small_device(array):
        if len(array) > 4:
            raise torch.OutOfMemoryError
        sent.add(array.shape)
        return torch.as_tensor(array)

    sent = set()
    monkeypatch.setattr(pixels, "on_device", on_a_small_device)
    mixed = [each for side in range(20, 28) for each in (images[0].resize((side, side)), images[1].resize((300, 250)))]
    assert np.allclose(tables(mixed, in_torch=True)["measures"], tables(mixed)["measures"], atol=0.002)
    assert sent == {(4, 3, 224, 224), (4, 3, 96, 96), (4, 3)}


def test_a_flat_image_has_no_layout_and_no_detail(images):
    found = tables(images)
    for name in ("layouts", "detail"):
        assert found[name][0].any() and not found[name][-1].any()


@pytest.mark.parametrize("side", [10, 22, 36])
def test_a_spot_is_among_the_patches_with_its_place(side):
    photo = calibration_photos()[4].resize((300, 200))
    ImageDraw.Draw(photo).ellipse((225 - side / 2, 50 - side / 2, 225 + side / 2, 50 + side / 2), (255, 238, 34))
    [patches] = tables([photo])["patches"].astype(int)
    assert np.abs(patches - [*[255, 238, 34] * 9, 191, 64]).max(axis=1).min() <= 6
