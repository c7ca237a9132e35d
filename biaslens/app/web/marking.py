"""The images to mark as in or out of a group, as JSON. Nothing in it, or in its order, depends on the scores."""

import numpy as np

from biaslens.app.web import items
from biaslens.app.web.live_run import LiveRun
from biaslens.app.web.parameters import Parameters, one_of, page_of
from biaslens.app.web.responses import Json, NotFound
from biaslens.reports.formatting import count
from biaslens.search import marks

_A_SIDE = 12  # images of each side on a page
_ORDERS = {"doubtful": "Most doubtful first", "best": "Best match first"}


def marking(run: LiveRun, parameters: Parameters) -> Json:
    snapshot, records = run.snapshot(), run.index.records
    result = run.unmarked(parameters)
    if not result.slices:
        raise NotFound("Nothing matches, so there is nothing to correct. Search for something else.")
    found = result.slices[0]
    made = marks.merged(records, found, *run.marks(parameters))
    score = marks.learnt(records, found, made).score
    rows = records.first_rows if found.label is None else run.index.of_class(found.label)
    rows = rows[np.argsort(-score[rows], kind="stable")]
    is_marked = np.isin(records.names[rows], [*made.inside, *made.outside])
    inside, outside = (rows[~is_marked & side] for side in (score[rows] > 0, score[rows] <= 0))
    if one_of(parameters, "order", list(_ORDERS)) == "doubtful":
        inside = inside[::-1]
    page = page_of(parameters, max(len(inside), min(len(outside), 10 * _A_SIDE)), _A_SIDE)

    def tiles(shown: np.ndarray) -> list[Json]:
        return [items.picture(snapshot, row) | {"inside": bool(score[row] > 0)} for row in shown]

    return {
        "query": result.query,
        "count": f"{count(int(np.sum(score[rows] > 0)), 'image')} in the group",
        "inside": tiles(inside[page.part]),
        "outside": tiles(outside[page.part]),
        "marked": tiles(rows[is_marked]),
        "orders": items.options(_ORDERS),
        **page.fields,
    }
