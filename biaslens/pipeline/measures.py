"""Cheap measures of the pixels. They see light, colour and focus, which encoders are trained to look past."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from biaslens.core.vectors import unit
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
_LAYOUT_SIDE = 12
_CLIPPED = 250
_FLAT = 4  # a line's mean distance from one colour, out of 255
_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)


def measure(image: Image.Image) -> np.ndarray:
    """One value for each of MEASURES, taken at about the size that classifiers see."""
    small = image.resize([max(3, min(side, _SIDE)) for side in image.size], Image.Resampling.BILINEAR, reducing_gap=2)
    planes = bands(small)
    luma = np.tensordot(_LUMA, planes, 1)
    red, green, blue = coarse = np.ascontiguousarray(planes[:, ::2, ::2])
    redness = red - green
    warmth = (red + green) / 2 - blue
    chroma = float(np.sqrt(redness**2 + warmth**2).mean())
    shadows, highlights = _quantiles(luma[::2, ::2], 0.02, 0.99)
    inner = luma[1:-1, 1:-1]
    curvature = np.abs(4 * inner - luma[:-2, 1:-1] - luma[2:, 1:-1] - luma[1:-1, :-2] - luma[1:-1, 2:])
    mean = float(luma.mean())
    spread = float(luma.std())
    brightest = coarse.max(axis=0)
    # The brightest things in a picture are mostly white, so their colour is that of the light.
    tops = [np.log(_quantiles(band, 0.99)[0] + 8) for band in (red, green, blue)]
    values = {
        "brightness": np.log(mean + 8),
        "highlights": np.log(highlights + 8),
        "shadows": shadows / 255,
        "contrast": np.log(highlights - shadows + 8),
        "saturation": chroma / (mean + 8),
        "chroma": np.log(min(chroma / (mean + 8), 0.03) + 0.003),
        "sharpness": np.log((np.sqrt(np.square(curvature).mean()) + 0.1) / (spread + 2)),
        "noise": np.log(_quantiles(curvature[::2, ::2], 0.25)[0] + 1),
        "blocks": blockiness(image),
        "redness": redness.mean() / (mean + 8),
        "warmth": warmth.mean() / (mean + 8),
        "aspect": np.log(image.width / image.height),
        "size": np.log(np.prod(image.info.get(STORED_SIZE, image.size))),
        "margins": _margins(planes),
        "corners": _corners(luma),
        "clipping": np.sqrt(np.mean(brightest >= _CLIPPED)),
        "cast": tops[0] - tops[2],
        "tinge": tops[1] - (tops[0] + tops[2]) / 2,
        "vividness": np.mean((brightest - coarse.min(axis=0)) / (brightest + 32)),
        "plainness": _plainness(coarse),
    }
    return np.array([values[each.key] for each in MEASURES], dtype=np.float32)


def bands(image: Image.Image) -> np.ndarray:
    """The pixels in float32, channels first. NumPy is several times slower along a last axis of three."""
    return np.asarray(image).transpose(2, 0, 1).astype(np.float32, order="C")


def _quantiles(values: np.ndarray, *shares: float) -> np.ndarray:
    """As np.quantile, whose overhead would be a third of all the measuring."""
    ordered, places = np.sort(values, axis=None), np.array(shares) * (values.size - 1)
    below = places.astype(int)
    return ordered[below] + (places - below) * (ordered[np.minimum(below + 1, values.size - 1)] - ordered[below])


def _margins(planes: np.ndarray) -> float:
    """How far lines of one colour reach in from two opposite edges, as the root of a share of the side."""
    widest = 0.0
    for lines in (planes[:, :, ::4], planes.transpose(0, 2, 1)[:, :, ::4]):
        colour = lines[:, :1].mean(axis=2, keepdims=True)
        if np.abs(lines[:, -1:] - colour).mean() < _FLAT:  # seldom, so the other lines are seldom read
            flat = np.abs(lines - colour).mean(axis=(0, 2)) < _FLAT
            widest = max(widest, min(np.cumprod(side).mean() for side in (flat, flat[::-1])))
    return float(np.sqrt(widest))


def _corners(luma: np.ndarray) -> float:
    """How bright the brightest corner is, against the middle."""
    height, width = (max(side // 10, 1) for side in luma.shape)
    corners = [side[:height, :width].mean() for side in (luma, luma[::-1], luma[:, ::-1], luma[::-1, ::-1])]
    return float(np.log((max(corners) + 8) / (luma[height:-height, width:-width].mean() + 8)))


def _plainness(planes: np.ndarray) -> float:
    """The share of the picture that has the colour of its edge."""
    edge = np.median(np.hstack([planes[:, 0], planes[:, -1], planes[:, :, 0], planes[:, :, -1]]), axis=1)
    return float(np.mean(np.abs(planes - edge[:, None, None]).max(axis=0) < 24))


def blockiness(image: Image.Image) -> float:
    """How much larger the steps between pixels are on JPEG's 8-pixel grid than off it, at the file's own scale."""
    if min(image.size) < 17:
        return 0
    corner = np.asarray(image.crop((0, 0, min(image.width, _SIDE), min(image.height, _SIDE))).convert("L"), np.int16)
    steps = [np.abs(np.diff(lines, axis=0)) for lines in (corner, corner.T)]
    return float(sum(np.log((step[7::8].mean() + 0.1) / (step[3::8].mean() + 0.1)) for step in steps))


def layout(image: Image.Image) -> np.ndarray:
    """The edges of a tiny grey copy, as a unit vector: two frames of one shot have a dot product near one."""
    tiny = np.asarray(image.resize((_LAYOUT_SIDE, _LAYOUT_SIDE), Image.Resampling.BOX), dtype=np.float32) @ _LUMA
    across = np.diff(tiny, axis=1)
    down = np.diff(tiny, axis=0)
    # Centring each row drops horizons, which unrelated landscapes share.
    return unit(np.concatenate([across.ravel(), (down - down.mean(axis=1, keepdims=True)).ravel()]))
