"""The pool's images as JPEGs, and what to say when they have moved or changed."""

import threading
from collections.abc import Callable
from contextlib import suppress

from biaslens.app.web.responses import NotFound
from biaslens.core.errors import BiaslensError
from biaslens.inputs.pools.run_images import MissingImages, RunImages
from biaslens.pipeline.thumbnails import thumbnail

SIDES = {"thumbnail": 160, "tile": 400, "large": 1600}

_MEANWHILE = "Meanwhile the run's stored thumbnails, or the images' names, are shown in their place."


class Pictures:
    def __init__(self, find: Callable[[], RunImages | None]) -> None:
        self._find = find
        self._images: RunImages | None = None
        self._not_found: str | None = None
        self._unreadable: dict[int, str] = {}  # the reason, by row
        self._checking = threading.Lock()
        self._look()

    @property
    def available(self) -> bool:
        return self._images is not None

    def jpeg(self, row: int, side: int) -> bytes:
        if self._images is None:
            raise NotFound(self._not_found or "This run was scanned without its images.")
        try:
            return thumbnail(self._images.read(row, side), side)
        except BiaslensError as error:
            self._unreadable.setdefault(row, str(error))
            raise

    def problem(self) -> str | None:
        """Why images cannot be read, if any cannot. It tries them again, so the message goes when they are back."""
        with self._checking:
            if self._not_found:
                self._look()
            reason = self._not_found or self._still_unreadable()
        return reason and f"{reason} {_MEANWHILE}"

    def _look(self) -> None:
        try:
            self._images = self._find()
        except MissingImages as error:
            self._images = error.images
            self._unreadable[error.row] = str(error)
        except BiaslensError as error:
            self._not_found = str(error)
            return
        self._not_found = None

    def _still_unreadable(self) -> str | None:
        for row in list(self._unreadable):
            with suppress(BiaslensError):
                self.jpeg(row, SIDES["thumbnail"])
                del self._unreadable[row]
            if row in self._unreadable:
                return self._unreadable[row]
        return None
