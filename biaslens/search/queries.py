"""Ask a run about a text or an example image: rank the pool, cut it blind to the scores, and test that slice."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.special import stdtr

from biaslens.core.errors import BiaslensError
from biaslens.core.results import MAX_CAPTION_LENGTH, Slice
from biaslens.core.stats import effective_count
from biaslens.core.store import Contents
from biaslens.core.vectors import centred, means_by, product, unit
from biaslens.discover.describe.summaries import slice_figures
from biaslens.discover.propose.candidates import MIN_SIZE, reduced
from biaslens.discover.propose.seeds import top_seeds
from biaslens.discover.propose.small_pools import sharpen
from biaslens.embeddings.bank import check_width, load_bank
from biaslens.embeddings.cache import CachedEncoder
from biaslens.embeddings.encoders import Encoder
from biaslens.inputs.captions import Caption

_SAMPLE = 4000
_COMPONENTS = 96
_CLEAN = 0.55  # the separation from which the matches are a group with an edge of its own
_FAITHFUL = 0.6  # the share of that group that must be among as many best matches
_FALLBACK_SHARE = 0.1
_FALLBACK_SIZE = 20
_CLASSES_APART = 12


class Queries:
    """Does the work that all queries share once, so that each then takes a fraction of a second."""

    def __init__(self, contents: Contents, encoder: Encoder, folder: Path | None = None) -> None:
        records, seed = contents.records, contents.audit.provenance.seed
        self._records = records
        self._encoder = encoder
        self._fit = np.sort(np.random.default_rng(seed).permutation(len(records))[:_SAMPLE])
        self._space = reduced(records.embeddings, records.classes, self._fit, _COMPONENTS)
        self._class_means = means_by(records.classes, records.embeddings)

    def by_text(self, text: str, label: str | None, *, apart: bool = True) -> list[Slice]:
        """The matches in `label`; or across classes, followed (if `apart`) by those of each class."""
        text = " ".join(text.split())
        if not 0 < len(text) <= MAX_CAPTION_LENGTH:
            raise BiaslensError(
                f"The query has {len(text)} characters. Describe the images in 1 to {MAX_CAPTION_LENGTH}."
            )
        any_text = self._any_text
        return self._slices(self._encoder.embed_texts([Caption(text).prompt])[0] - any_text, text, label, apart)

    def by_example(
        self, example: Image.Image | int, name: str, label: str | None, *, apart: bool = True
    ) -> list[Slice]:
        """By what sets an image, or a row of the pool, apart from its class."""
        vector = (
            self._records.embeddings[example] if isinstance(example, int) else self._encoder.embed_images([example])[0]
        )
        check_width(self._encoder, vector, self._records.embeddings)
        own = self._class_means[np.argmax(unit(self._class_means) @ vector)]
        return self._slices(vector - own, f"like {name}", label, apart)

    @cached_property
    def _any_text(self) -> np.ndarray:
        vectors = load_bank(CachedEncoder(self._encoder)).vectors
        check_width(self._encoder, vectors, self._records.embeddings)
        return vectors.mean(axis=0)

    def _slices(self, query: np.ndarray, name: str, label: str | None, apart: bool) -> list[Slice]:
        records = self._records
        likeness = centred(product(records.embeddings, unit(query)), records.classes)
        group = self._group(likeness)
        order = np.argsort(-likeness)
        labels = records.class_labels
        scopes: list[str | None] = [None]
        if label:
            scopes = [label]
        elif len(labels) == 1 or records.images is not None:
            scopes = [*labels]
        elif apart and len(labels) <= _CLASSES_APART:
            scopes += labels
        found: list[Slice] = []
        for scope in scopes:
            ranking = order if scope is None else order[records.classes[order] == labels.index(scope)]
            inside = group[ranking]
            if not MIN_SIZE <= inside.sum() < len(ranking):
                count = max(round(_FALLBACK_SHARE * len(ranking)), min(_FALLBACK_SIZE, len(ranking) // 2))
                inside = np.arange(len(ranking)) < count
            if each := self._tested(ranking[inside], ranking[~inside], name, scope):
                found.append(replace(each, id=f"q{len(found) + 1}"))
        if not found:
            raise BiaslensError(
                "There are too few images to compare the matches with the rest of their class. Search another."
            )
        return found

    def _group(self, likeness: np.ndarray) -> np.ndarray:
        """The cluster that the best matches belong to, if they have one; otherwise no image."""
        nothing = np.zeros(len(likeness), bool)
        if len(self._fit) < 4 * MIN_SIZE:
            return nothing
        candidates = sharpen(self._space, self._fit, top_seeds(likeness[None, self._fit]))
        for row in np.argsort(-candidates.separation):
            members = candidates.members[row]
            best = np.argpartition(-likeness, members.sum())[: members.sum()]
            if candidates.separation[row] >= _CLEAN and members[best].mean() >= _FAITHFUL:
                return members
        return nothing

    def _tested(self, matches: np.ndarray, others: np.ndarray, name: str, label: str | None) -> Slice | None:
        records = self._records
        members = np.zeros(len(self._records), bool)
        members[matches] = True
        if (gap := records.gap(records.confidence, members)) is None:
            return None
        others = others[
            (np.bincount(records.classes[matches], minlength=len(records.class_labels)) > 0)[records.classes[others]]
        ]
        # A few images that happen to score alike would otherwise get an interval that chance cannot support.
        spread = centred(records.confidence, records.blocks)[np.r_[matches, others]].std()
        gap = replace(
            gap, error=max(gap.error, float(spread / np.sqrt(effective_count(records.bursts[matches]))), 1e-9)
        )
        return Slice(
            id="",
            label=label,
            direction="low" if gap.value < 0 else "high",
            names=[name],
            category=None,
            gap=gap.value,
            ci=gap.interval(),
            p_value=float(2 * stdtr(gap.freedom, -abs(gap.value) / gap.error)),
            source="query",
            **slice_figures(records, matches, others[::-1]),
        )
