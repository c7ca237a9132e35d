"""Cut a piece out of an image, fill the hole, and paste the piece elsewhere."""

import numpy as np
from PIL import Image, ImageFilter, ImageOps
from scipy import ndimage

_COARSE = 32, 32
_EDGE = 30  # grey levels


def pasted(image: Image.Image, mask: np.ndarray, background: Image.Image) -> Image.Image:
    """The masked piece of the image, on a background that is cropped to fit."""
    return Image.composite(image, ImageOps.fit(background, image.size), feathered(mask))


def rescaled(image: Image.Image, mask: np.ndarray, share: float) -> tuple[Image.Image, np.ndarray]:
    """The masked piece at this share of the frame, or as near as fits, with its mask.

    It keeps its place between the frame's edges, so a subject that an edge cuts off stays on that edge.
    """
    left, top, right, bottom = box = bounds(mask)
    size = np.array([right - left, bottom - top])
    scale = min(np.sqrt(share / mask.mean()), *(image.size / size))
    scaled = np.maximum(np.rint(size * scale), 1).astype(int)
    corner = np.rint([left, top] / np.maximum(image.size - size, 1) * (image.size - scaled)).astype(int)

    def moved(layer: Image.Image, frame: Image.Image) -> Image.Image:
        frame = frame.copy()
        frame.paste(layer.resize(scaled.tolist(), Image.Resampling.LANCZOS, box), tuple(corner.tolist()))
        return frame

    outline = moved(Image.fromarray(mask).convert("L"), Image.new("L", image.size))
    return moved(image, image), np.asarray(outline) > 127


def cut_edge(mask: np.ndarray) -> float:
    """The share of a side along which the frame cuts off a subject that spans it. Shrunk, it would show that cut."""
    return float(max(min(mask[0].mean(), mask[-1].mean()), min(mask[:, 0].mean(), mask[:, -1].mean())))


def bounds(mask: np.ndarray) -> tuple[int, int, int, int]:
    """Left, top, right and bottom, in pixels."""
    [(rows, columns)] = ndimage.find_objects(mask.astype(int))
    return columns.start, rows.start, columns.stop, rows.stop


def enlarged(values: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A square map of values, interpolated to (width, height)."""
    side = round(values.size**0.5)
    small = Image.fromarray(values.reshape(side, side).astype(np.float32))
    return np.asarray(small.resize(size, Image.Resampling.BICUBIC))


def visible_fill(background: Image.Image, hole: np.ndarray, mask: np.ndarray) -> float:
    """The share of a pasted picture that shows made-up shapes, which a hole filled with sky or grass has none of."""
    layers = background.convert("L"), Image.fromarray(hole).convert("L")
    grey, filled = (np.asarray(ImageOps.fit(each, mask.shape[::-1]).resize(_COARSE), float) for each in layers)
    covered = np.asarray(Image.fromarray(mask).convert("L").resize(_COARSE))
    has_shapes = ndimage.morphological_gradient(grey, 3) > _EDGE
    return float(np.mean(has_shapes & (filled > 127) & (covered < 128)))


def feathered(mask: np.ndarray) -> Image.Image:
    return Image.fromarray(mask.astype(np.uint8) * 255).filter(ImageFilter.GaussianBlur(min(mask.shape) / 250))


def widened(mask: np.ndarray, share: float) -> np.ndarray:
    """The mask, grown by this share of the shorter side, unless it would then cover everything."""
    wider = ndimage.distance_transform_edt(~mask) <= share * min(mask.shape)
    return mask if wider.all() or not mask.any() else wider


def filled(image: Image.Image, hole: np.ndarray) -> Image.Image:
    """Fill the hole by mirroring its surroundings, mostly sideways."""
    edge = ndimage.distance_transform_edt(hole, sampling=(4, 1), return_distances=False, return_indices=True)
    limits = np.array(hole.shape)[:, None, None] - 1
    mirrored = limits - np.abs(limits - np.abs(2 * edge - np.indices(hole.shape)))
    # Where the mirror looks back into the hole, take what the hole's edge shows there.
    source = edge[:, mirrored[0], mirrored[1]]
    return Image.fromarray(np.asarray(image)[source[0], source[1]])
