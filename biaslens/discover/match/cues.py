"""What the pixels show and an encoder looks past: the measures, and the closeness to each of the audit's marks."""

import numpy as np

from biaslens.core.records import Records
from biaslens.core.vectors import codes
from biaslens.discover.propose.candidates import MIN_SIZE
from biaslens.discover.propose.marks import clean_marks, closeness


def pixel_cues(audit: Records, measures: np.ndarray, patches: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The cues that both have, as (images, cues) arrays: the audit's, and those of the other images."""
    known = np.zeros((len(audit), 0), np.float32) if audit.measures is None else audit.measures
    count = min(known.shape[1], measures.shape[1])  # a run may lack the last ones
    ours, theirs = [known[:, :count]], [measures[:, :count]]
    once = codes(audit.duplicate_ids, audit.classes) if audit.images is None else audit.duplicate_ids
    fit = np.sort(np.unique(once, return_index=True)[1])
    if audit.patches is not None and patches is not None and len(fit) >= 2 * MIN_SIZE:
        for mark, _, _ in clean_marks(audit.patches, fit):
            ours.append(closeness(mark, audit.patches)[0])
            theirs.append(closeness(mark, patches)[0])
    return np.column_stack(ours), np.column_stack(theirs)
