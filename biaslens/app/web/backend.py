"""What the page may do with a run."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from biaslens.core.results import Slice
from biaslens.core.store import Contents
from biaslens.inputs.pools.run_images import RunImages
from biaslens.search.queries import Queries
from biaslens.seeing.judges.choice import JudgeChoice


@dataclass(frozen=True, kw_only=True)
class Backend:
    """The calls into a run. Each may raise BiaslensError, and none is safe to make from two threads at once."""

    path: Path | None
    contents: Callable[[], Contents]  # reads audit.json again, to see what other commands have stored
    find_images: Callable[[], RunImages | None]  # walks the pool's folder; None for a run that never had images
    queries: Callable[[], Queries]
    judge: JudgeChoice | None
    review: Callable[..., None]  # as Run.review
    keep: Callable[..., Slice]  # as Run.keep
