"""Cheap measures of the pixels. They see light, colour and focus, which encoders are trained to look past."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from array_api_compat import array_namespace
from PIL import Image

from biaslens.inputs.images.decoding import STORED_SIZE


@dataclass(frozen=True)
class Measure:
    """A quantity, with the words for images that have less or more of it than the rest of their class.

    `under` and `over` are a limit, and a name that is true of any image past it, whatever the rest are like.
    `net_of` is an earlier measure on the same scale: an image must differ from the rest more in this one than in it.
    """

    key: str
    less: str | None
    more: str | None
    under: tuple[float, str] | None = None
    over: tuple[float, str] | None = None
    net_of: str | None = None

    @property
    def ends(self) -> list[tuple[int, str | None, tuple[float, str] | None]]:
        """The sign, the comparative words and the limit, of the low end and the high."""
        return [(-1, self.less, self.under), (1, self.more, self.over)]


# Runs store these by position, so a new one goes at the end.
MEASURES = (
    Measure("brightness", "darker", "brighter", under=(np.log(55 + 8), "a dark photo")),
    Measure("highlights", "darker", None, under=(np.log(125 + 8), "a dark photo")),
    Measure("shadows", "with deeper shadows", "with paler shadows"),
    Measure("contrast", "lower in contrast", "higher in contrast"),
    Measure("chroma", None, None, under=(np.log(0.02), "a black and white photo")),
    Measure("saturation", "less colourful", "more colourful"),
    Measure("sharpness", "blurrier or smoother", "richer in fine detail"),
    Measure("noise", None, "busier or grainier"),
    Measure("blocks", None, None, over=(1.3, "with JPEG compression artefacts")),
    Measure("redness", "less red", "redder"),
    Measure("warmth", "cooler in colour", "warmer in colour"),
    Measure("aspect", "taller in shape", "wider in shape"),
    Measure("size", "lower in resolution", "higher in resolution"),
    Measure("margins", None, None, over=(0.03**0.5, "with a plain border or margins")),
    Measure("corners", "darker in the corners", None),
    Measure("clipping", None, "more overexposed"),
    Measure("cast", "cooler in colour", "warmer in colour"),
    # Yellow or cyan light also raises green over the mean of red and blue, but changes the cast twice as much.
    Measure("tinge", "less green", "greener", net_of="cast"),
    Measure("vividness", "less colourful", "more colourful"),
    Measure("plainness", "with less plain background", "with more plain background"),
)
# These measures follow a picture's content as much as its quality, so their words need the encoder to agree.
SEEN_AS = {
    "darker": "a dark photo",
    "brighter": "a bright photo",
    "blurrier or smoother": "a blurry photo",
    "richer in fine detail": "a sharp, detailed photo",
    "busier or grainier": "a grainy photo",
    "with deeper shadows": "a photo with deep shadows",
    "with paler shadows": "a washed-out photo",
    "more overexposed": "an overexposed photo",
}
THAN_THE_REST = " than the rest"
_SIDE = 224
_CLIPPED = 250
_FLAT = 4  # a line's mean distance from one colour, out of 255

Batch = Any  # an array of NumPy or of torch, on any device, whose first axis is the images


def measure(image: Image.Image) -> np.ndarray:
    """One value for each of MEASURES."""
    return np.asarray(measures(channels_first(small_copy(image))[None], before_resizing(image)[None])[0])


def small_copy(image: Image.Image) -> Image.Image:
    """The image at about the size that classifiers see."""
    return image.resize([max(3, min(side, _SIDE)) for side in image.size], Image.Resampling.BILINEAR, reducing_gap=2)


def channels_first(image: Image.Image) -> np.ndarray:
    """The pixels in bytes. NumPy is several times slower along a last axis of three."""
    return np.frombuffer(b"".join(image.tobytes("raw", band) for band in "RGB"), np.uint8).reshape(3, image.height, -1)


def before_resizing(image: Image.Image) -> np.ndarray:
    """The measures that a small copy has lost: blocks, aspect and size."""
    width, height = image.info.get(STORED_SIZE, image.size)
    return np.array([blockiness(image), np.log(image.width / image.height), np.log(width * height)], np.float32)


def measures(small: Batch, of_originals: Batch) -> Batch:
    """A row of MEASURES for each of some small copies of one size. `of_originals` is from `before_resizing`."""
    xp = array_namespace(small)
    planes = xp.astype(small, xp.float32)
    luma = grey(planes)
    coarse = xp.astype(small[:, :, ::2, ::2], xp.float32)
    red, green, blue = coarse[:, 0], coarse[:, 1], coarse[:, 2]
    redness = red - green
    warmth = (red + green) / 2 - blue
    mean = _mean(luma)
    saturation = _mean(xp.sqrt(redness**2 + warmth**2)) / (mean + 8)
    shadows, highlights = _quantiles(luma[:, ::2, ::2], 0.02, 0.99)
    neighbours = luma[:, :-2, 1:-1] + luma[:, 2:, 1:-1] + luma[:, 1:-1, :-2] + luma[:, 1:-1, 2:]
    curvature = 4 * luma[:, 1:-1, 1:-1] - neighbours
    spread = xp.sqrt(_mean((luma - mean[:, None, None]) ** 2))
    brightest = xp.max(coarse, axis=1)
    # The brightest things in a picture are mostly white, so their colour is that of the light.
    tops = xp.log(_quantiles(coarse, 0.99)[0] + 8)
    values = {
        "brightness": xp.log(mean + 8),
        "highlights": xp.log(highlights + 8),
        "shadows": shadows / 255,
        "contrast": xp.log(highlights - shadows + 8),
        "saturation": saturation,
        "chroma": xp.log(xp.where(saturation < 0.03, saturation, 0.03) + 0.003),
        "sharpness": xp.log((xp.sqrt(_mean(curvature**2)) + 0.1) / (spread + 2)),
        "noise": xp.log(_quantiles(xp.abs(curvature[:, ::2, ::2]), 0.25)[0] + 1),
        "blocks": of_originals[:, 0],
        "redness": _mean(redness) / (mean + 8),
        "warmth": _mean(warmth) / (mean + 8),
        "aspect": of_originals[:, 1],
        "size": of_originals[:, 2],
        "margins": xp.sqrt(xp.maximum(_margins(planes), _margins(planes.mT))),
        "corners": _corners(luma),
        "clipping": xp.sqrt(_mean(brightest >= _CLIPPED)),
        "cast": tops[:, 0] - tops[:, 2],
        "tinge": tops[:, 1] - (tops[:, 0] + tops[:, 2]) / 2,
        "vividness": _mean((brightest - xp.min(coarse, axis=1)) / (brightest + 32)),
        "plainness": _plainness(coarse),
    }
    return xp.stack([values[each.key] for each in MEASURES], axis=1)


def grey(planes: Batch) -> Batch:
    return 0.299 * planes[:, 0] + 0.587 * planes[:, 1] + 0.114 * planes[:, 2]


def _mean(pixels: Batch) -> Batch:
    xp = array_namespace(pixels)
    return xp.sum(pixels, axis=(-2, -1), dtype=xp.float32) / (pixels.shape[-2] * pixels.shape[-1])


def _quantiles(pixels: Batch, *shares: float) -> list[Batch]:
    """Over the last two axes, interpolated as NumPy's are."""
    xp = array_namespace(pixels)
    ordered = xp.sort(xp.reshape(pixels, (*pixels.shape[:-2], -1)), stable=False)
    last = ordered.shape[-1] - 1
    return [
        ordered[..., int(below)] + past * (ordered[..., min(int(below) + 1, last)] - ordered[..., int(below)])
        for below, past in (divmod(share * last, 1) for share in shares)
    ]


def _margins(planes: Batch) -> Batch:
    """How far rows of one colour reach in from both the top and the bottom, as a share of the height."""
    xp = array_namespace(planes)
    rows = planes[..., ::4]
    colour = xp.mean(rows[:, :, :1], axis=3, keepdims=True)
    if xp.min(_mean(xp.abs(rows[:, :, -1] - colour[:, :, 0]))) >= _FLAT:  # mostly, so the other rows are seldom read
        return xp.zeros_like(planes[:, 0, 0, 0])
    varied = xp.mean(xp.sum(xp.abs(rows - colour), axis=1), axis=2) >= 3 * _FLAT
    reached = xp.cumulative_sum(xp.stack([varied, xp.flip(varied, axis=1)]), axis=2) == 0
    return xp.min(_mean(reached[:, :, None]), axis=0)


def _corners(luma: Batch) -> Batch:
    """How bright the brightest corner is, against the middle."""
    xp = array_namespace(luma)
    height, width = (max(side // 10, 1) for side in luma.shape[1:])
    strips = luma[:, :height], luma[:, -height:]
    corners = _mean(xp.stack([corner for strip in strips for corner in (strip[..., :width], strip[..., -width:])]))
    return xp.log((xp.max(corners, axis=0) + 8) / (_mean(luma[:, height:-height, width:-width]) + 8))


def _plainness(planes: Batch) -> Batch:
    """The share of the picture that has the colour of its edge."""
    xp = array_namespace(planes)
    edge = xp.concat([planes[:, :, 0], planes[:, :, -1], planes[..., 0], planes[..., -1]], axis=2)
    [colour] = _quantiles(edge[:, :, None], 0.5)
    return _mean(xp.max(xp.abs(planes - colour[..., None, None]), axis=1) < 24)


def blockiness(image: Image.Image) -> float:
    """How much larger the steps between pixels are on JPEG's 8-pixel grid than off it, at the file's own scale."""
    if min(image.size) < 17:
        return 0
    corner = np.asarray(image.crop((0, 0, min(image.width, _SIDE), min(image.height, _SIDE))).convert("L"), np.int16)
    on, off = ([np.abs(each[at:-1:8] - each[at + 1 :: 8]).mean() for each in (corner, corner.T)] for at in (7, 3))
    return float(np.log((np.array(on) + 0.1) / (np.array(off) + 0.1)).sum())
