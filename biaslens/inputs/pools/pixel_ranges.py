"""One scale to 8 bits for a pool's deeper images. Stretching each by itself would hide that some are dark."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

import numpy as np

from biaslens.core.vectors import strided
from biaslens.inputs.images.decoding import UnreadableImage, is_signed, unscaled_values
from biaslens.inputs.pools.pool import Pool

_SAMPLE = 100
_VALUES_AN_IMAGE = 10_000
_CLIPPED = 0.005  # at each end of a DICOM's values, where metal lies
_PADDED = 0.05  # the share of a scan at its lowest value, from which that is the fill around its field of view
_SHALLOW = (".jpg", ".jpeg", ".webp", ".gif", ".bmp")


def with_pixel_ranges(pool: Pool) -> tuple[Pool, list[str]]:
    """The pool with a range for each kind of deep image in a sample of it, and notes that state them."""
    if not pool.sources:
        return pool, []
    sampled = defaultdict(list)
    candidates = [row for row in np.argsort(pool.ranks) if not pool.names[row].lower().endswith(_SHALLOW)]
    for row in strided(np.array(candidates, int), _SAMPLE):
        with suppress(UnreadableImage):
            if found := unscaled_values(pool.sources[row]):
                kind, values = found
                finite = values[np.isfinite(values)]
                if "DICOM" in kind and _PADDED < np.mean(finite == finite.min()) < 1:
                    finite = finite[finite > finite.min()]
                sampled[kind].append(np.r_[strided(finite, _VALUES_AN_IMAGE), finite.max(initial=0)])
    ranges = {kind: _range(kind, np.concatenate(parts)) for kind, parts in sorted(sampled.items())}
    notes = [
        f"{kind[0].upper()}{kind[1:]} are shown to the model and the encoder with {low:g} as black and {high:g} as "
        "white. If the model was trained on another scale, convert them to 8 bits as it expects."
        for kind, (low, high) in ranges.items()
        if (low, high) not in ((0, 1), (0, 255))
    ]
    return replace(pool, pixel_ranges=ranges), notes


def _range(kind: str, values: np.ndarray) -> tuple[float, float]:
    """The values of black and white. For integers, the largest shows the bit depth: 12 are often stored in 16."""
    if "DICOM" in kind or is_signed(values):
        low, high = (float(f"{each:.4g}") for each in np.quantile(values, [_CLIPPED, 1 - _CLIPPED]))
        return low, high if high > low else low + 1
    if "float" in kind:
        high = float(f"{np.quantile(values, 1 - _CLIPPED):.4g}")
        return 0, 1 if high <= 1.5 else 255 if 64 <= high <= 255 else high
    return 0, float(2 ** max(int(values.max()).bit_length(), 8) - 1)
