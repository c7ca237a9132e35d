"""Write tests/data/digits.npz: the default encoder's embeddings of pictures like the demo's, with what each shows.

The digits are those of E. Alpaydin and C. Kaynak (CC BY 4.0), and the backdrops are CC0: see the demo's CREDITS.md.
"""

from pathlib import Path

import numpy as np

from biaslens.app.demo import _Painter
from biaslens.embeddings.encoders import DEFAULT_ENCODER, open_encoder

BACKDROPS = ["coffee", "cat", "brick", "grass", "gravel"]
SIZE = 170  # of a class, each with other handwriting

if __name__ == "__main__":
    rng, painter = np.random.default_rng(0), _Painter()
    photos = painter._photos
    labels = np.repeat(["eight", "three"], SIZE)
    backdrops, dark = rng.integers(len(BACKDROPS), size=len(labels)), rng.random(len(labels)) < 0.15
    images = []
    for row, label in enumerate(labels):
        painter._photos = [photos[backdrops[row]]]
        images.append(painter.paint(label, row % SIZE, float(dark[row])))
    encoder = open_encoder(DEFAULT_ENCODER)
    vectors = np.concatenate([encoder.embed_images(images[start : start + 20]) for start in range(0, len(images), 20)])
    np.savez_compressed(
        Path(__file__).parents[1] / "tests" / "data" / "digits.npz",
        embedding=vectors.astype(np.float16),
        label=labels,
        backdrop=np.array(BACKDROPS)[backdrops],
        dark=dark,
    )
