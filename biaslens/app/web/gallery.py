"""One page of a set of images, with the filters that lead to it."""

import numpy as np

from biaslens.app.web import items
from biaslens.app.web.live_run import LiveRun
from biaslens.app.web.parameters import Parameters, one_of, page_of
from biaslens.app.web.responses import Json
from biaslens.app.web.snapshot import Snapshot
from biaslens.reports.formatting import count

_PAGE_SIZE = 24
_ORDERS = {"lowest": "Least sure first", "highest": "Surest first", "name": "By name"}


def gallery(
    run: LiveRun,
    snapshot: Snapshot,
    rows: np.ndarray,
    parameters: Parameters,
    *,
    filters: tuple[str, ...] = ("label", "outcome", "predicted"),
    ranking: str | None = None,
) -> Json:
    """One page of the rows. `ranking` names the order that they come in, if it means something: it is the default."""
    orders = ({"rank": ranking} if ranking else {}) | _ORDERS
    order = one_of(parameters, "order", list(orders))
    chosen = {name: parameters[name] for name in filters if name in parameters}
    selection = run.index.select(rows, chosen)
    shown = run.index.ordered(selection.rows, order)
    page = page_of(parameters, len(shown), _PAGE_SIZE)
    noun = "label" if snapshot.words.multi_label and len(selection.counts["label"]) > 1 else "image"
    return {
        **page.fields,
        "pictures": run.pictures.available,
        "members": items.tiles(snapshot, shown[page.part]),
        "start": page.part.start,
        "total": len(shown),
        "count": f"{len(shown):,} of {count(len(rows), noun)}" if len(shown) < len(rows) else count(len(rows), noun),
        # The neighbours on other pages, which an open image steps on to.
        "before": int(shown[page.part.start - 1]) if page.number else None,
        "after": int(shown[page.part.stop]) if page.part.stop < len(shown) else None,
        "filters": {
            name: _options(snapshot, name, counts) for name, counts in selection.counts.items() if name in filters
        },
        "orders": items.options(orders),
    }


def _options(snapshot: Snapshot, name: str, counts: dict[str, int]) -> list[Json]:
    title = str.capitalize if name == "outcome" else snapshot.words.label
    options = [{"value": value, "name": title(value), "count": size} for value, size in counts.items()]
    return sorted(options, key=lambda option: str(option["name"]).casefold())
