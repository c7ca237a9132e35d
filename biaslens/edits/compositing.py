"""Cut a piece out of an image, fill the hole, and paste the piece elsewhere."""

import numpy as np
from PIL import Image, ImageFilter, ImageOps
from scipy import ndimage


def pasted(image: Image.Image, mask: np.ndarray, background: Image.Image) -> Image.Image:
    """The masked piece of the image, on a background that is cropped to fit."""
    return Image.composite(image, ImageOps.fit(background, image.size), feathered(mask))


def feathered(mask: np.ndarray) -> Image.Image:
    return Image.fromarray(mask.astype(np.uint8) * 255).filter(ImageFilter.GaussianBlur(min(mask.shape) / 250))


def widened(mask: np.ndarray, share: float) -> np.ndarray:
    """By this share of the shorter side, unless it would then cover everything."""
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
