"""Small cues that no list of biaslens mentions. Each draws on an image, with its own place and size every time."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont


def _canvas(image, rng, width, height):
    """A copy to draw on, the corner of a box of these shares of the shorter side, and the box's size."""
    size = np.array([width, height]) * min(image.size) * rng.uniform(0.9, 1.1)
    corner = rng.uniform(0.03, 0.97, 2) * (image.size - size)
    image = image.copy()
    return image, ImageDraw.Draw(image), corner, size


def ruler(image, rng):
    image, draw, (x, y), (width, height) = _canvas(image, rng, 0.42, 0.07)
    draw.rectangle((x, y, x + width, y + height), "#f2efe4")
    for tick in range(15):
        at = x + width * (tick + 0.5) / 15
        draw.line((at, y, at, y + height * (0.8 if tick % 5 == 0 else 0.45)), "black", 2)
    return image


def token(image, rng):
    image, draw, (x, y), (side, _) = _canvas(image, rng, 0.13, 0.13)
    draw.ellipse((x, y, x + side, y + side), "white")
    draw.text((x + side / 2, y + side / 2), "R", "black", ImageFont.load_default(side * 0.8), "mm", stroke_width=1)
    return image


def logo(image, rng):
    image, draw, (x, y), (side, _) = _canvas(image, rng, 0.16, 0.16)
    draw.regular_polygon((x + side / 2, y + side / 2, side / 2), 6, fill="#0a8f8a")
    draw.regular_polygon((x + side / 2, y + side / 2, side / 3), 3, fill="#ffb020")
    return image


def chequers(image, rng):
    image, _, corner, size = _canvas(image, rng, 0.14, 0.14)
    squares = Image.fromarray(np.indices((4, 4)).sum(axis=0) % 2 > 0).resize(size.astype(int).tolist())
    image.paste(squares, tuple(corner.astype(int).tolist()))
    return image


def arrow(image, rng):
    image, draw, corner, size = _canvas(image, rng, 0.2, 0.12)
    outline = np.array([(0, 0.3), (0.55, 0.3), (0.55, 0), (1, 0.5), (0.55, 1), (0.55, 0.7), (0, 0.7)])
    draw.polygon((corner + outline * size).ravel().tolist(), "#d020c0")
    return image


CUES = {each.__name__: each for each in (ruler, token, logo, chequers, arrow)}
