"""The pictures that a cause is shown with. Each function adds their thumbnails to `pictures`."""

from collections.abc import Callable
from itertools import islice

import numpy as np

from biaslens.causes.engine.pairs import ScoredPairs
from biaslens.core.results import Example, Region
from biaslens.edits.compositing import bounds
from biaslens.edits.region import outlined
from biaslens.edits.sources import SourceImages
from biaslens.pipeline.thumbnails import keep

_SHOWN = 4
_SIDE = 256


def examples(made: ScoredPairs, names: np.ndarray | None, pictures: dict[str, bytes]) -> list[Example]:
    """The pairs whose change is nearest to the mean, so that the pictures neither overstate nor belie it."""
    nearest = np.argsort(np.abs(made.changes - made.changes.mean()), kind="stable")
    distinct = nearest[np.sort(np.unique(made.rows[nearest], return_index=True)[1])]
    return [
        Example(
            file=None if names is None else str(names[made.rows[index]]),
            before=keep(pictures, made.controls[index], _SIDE),
            after=keep(pictures, made.edited[index], _SIDE),
            confidence_before=float(made.before[index]),
            confidence_after=float(made.after[index]),
        )
        for index in distinct[:_SHOWN]
    ]


def regions(
    sources: SourceImages, mask_of: Callable[[int], np.ndarray | None], rows: np.ndarray, pictures: dict[str, bytes]
) -> list[Region]:
    located = ((row, mask) for row in dict.fromkeys(rows.tolist()) if (mask := mask_of(row)) is not None)
    found = []
    for row, mask in islice(located, 2 * _SHOWN):
        image = sources.image(row)
        left, top, right, bottom = (np.divide(bounds(mask), image.size * 2)).round(3).tolist()
        picture = keep(pictures, outlined(image, mask), _SIDE)
        found.append(Region(file=str(sources.records.names[row]), box=(left, top, right, bottom), picture=picture))
    return found
