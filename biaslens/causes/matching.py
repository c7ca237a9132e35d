"""For a slice that edits do not explain: its gap among images that are alike in light, sharpness and setting."""

import numpy as np

from biaslens.core.results import MatchedGap, Slice
from biaslens.core.stats import gap_estimate
from biaslens.core.vectors import codes
from biaslens.discover.describe.contrast import rest_of
from biaslens.edits.attributes import SETTING
from biaslens.edits.detector import AttributeDetector
from biaslens.pipeline.measures import MEASURES

# Light is judged by the brightest pixels and their colour. The mean of a portrait would be its skin tone.
_MEASURES = {"highlights": "light", "cast": "light", "chroma": "light", "sharpness": "sharpness", "noise": "sharpness"}
_STRATA = 5
_LEAST_MATCHES = 3  # other images in a stratum
_LEAST_MATCHED = 0.5  # of the members


def matched_gap(found: Slice, detector: AttributeDetector) -> MatchedGap | None:
    """The gap within strata of the propensity to be a member (Rosenbaum and Rubin, 1984). None if few match."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import scale

    records = detector.records
    everyone = records.mask(found)
    rows = np.flatnonzero(everyone | rest_of(records, everyone))
    members = everyone[rows]
    stored = 0 if records.measures is None else records.measures.shape[1]
    columns = {at: _MEASURES[each.key] for at, each in enumerate(MEASURES[:stored]) if each.key in _MEASURES}
    settings = [detector.has(each)[rows] for each in detector.space.declared if each.axis == SETTING]
    settings = [has for has in settings if 0 < has.sum() < len(has)]
    covariates = [*(np.asarray(records.measures)[rows, at] for at in columns), *settings]
    if not covariates or members.all():
        return None
    points = scale(np.array(covariates, float).T)
    propensity = LogisticRegression().fit(points, members).decision_function(points)
    # The lowest stratum, which holds no member, takes the images that are unlike them all.
    edges = np.quantile(propensity[members], np.linspace(0, 1, _STRATA + 1)[:-1])
    strata = codes(records.blocks[rows], np.searchsorted(edges, propensity, side="right"))
    kept = np.bincount(strata, ~members)[strata] >= _LEAST_MATCHES
    if kept[members].mean() < _LEAST_MATCHED:
        return None
    pooled = np.searchsorted(rows, records.in_pool(rows[kept]))
    rows = rows[pooled]
    gap = gap_estimate(records.confidence[rows], members[pooled], strata[pooled], records.independent[rows])
    on = [*dict.fromkeys(columns.values()), *(["setting"] if settings else [])]
    return MatchedGap(gap=gap.value, ci=gap.interval(), size=int(members[pooled].sum()), on=on) if gap else None
