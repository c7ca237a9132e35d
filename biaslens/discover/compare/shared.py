"""Which images two runs share."""

from collections import Counter

import numpy as np

from biaslens.core.records import Records
from biaslens.core.vectors import centred, codes, strided, unit

_SAMPLE = 500
_SAME_SPACE = 0.9  # the cosine between two runs' mean embeddings
_UNRELATED = 0.2  # the median cosine between the two embeddings of a name, each less its class's mean


def shared_rows(a: Records, b: Records, *, labelled: bool) -> tuple[np.ndarray, np.ndarray]:
    """The rows that hold the same image under the same label: by content where both runs know it, else by name.

    Unless the runs are `labelled`, a label is only the model's answer, and need not be the same.
    """
    by_name = a.digests is None or b.digests is None

    def keys(records: Records) -> dict[tuple[str, str, int], int]:
        known = records.names if by_name else np.asarray(records.digests)
        copies: Counter[tuple[str, str]] = Counter()
        found = {}
        labels = records.labels.tolist() if labelled else [""] * len(records)
        for row, key in enumerate(zip(known.tolist(), labels, strict=True)):
            copies[key] += 1
            found[*key, copies[key]] = row
        return found

    in_a = keys(a)
    pairs = np.array([(in_a[key], row) for key, row in keys(b).items() if key in in_a], int).reshape(-1, 2)
    if by_name and len(pairs) and _only_namesakes(a, b, strided(pairs, _SAMPLE)):
        pairs = pairs[:0]
    return pairs[:, 0], pairs[:, 1]


def _only_namesakes(a: Records, b: Records, pairs: np.ndarray) -> bool:
    """Whether one encoder gives the pairs unrelated embeddings, as when two pools both number their images."""
    ours, theirs = a.embeddings[pairs[:, 0]].astype(np.float32), b.embeddings[pairs[:, 1]].astype(np.float32)
    if ours.shape != theirs.shape or unit(ours.mean(axis=0)) @ unit(theirs.mean(axis=0)) < _SAME_SPACE:
        return False
    if np.allclose(ours, theirs, atol=1e-2):
        return False
    classes = codes(a.labels[pairs[:, 0]])
    if np.median(np.bincount(classes)[classes]) < 2:
        classes[:] = 0
    cosines = np.sum(unit(centred(ours, classes)) * unit(centred(theirs, classes)), axis=1)
    return bool(np.median(cosines) < _UNRELATED)
