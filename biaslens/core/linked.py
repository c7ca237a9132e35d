"""The link from a slice to its run, which is no part of the slice's data."""

from typing import TYPE_CHECKING, Any

from biaslens.core.errors import BiaslensError

if TYPE_CHECKING:
    from pandas import DataFrame
    from PIL.Image import Image


class LinkedToRun:
    """The link is a slot, and so stays out of `vars`, JSON, copies and pickles."""

    __slots__ = ("_view",)

    def images(self, count: int | None = None) -> list["Image"]:
        """The members' pictures, the most typical first: all of them, or the first `count`."""
        return self._linked().images(self, count)

    def to_pandas(self) -> "DataFrame":
        """A row for each member, the most typical first, with the columns of `Run.to_pandas("images")`."""
        return self._linked().frame(self)

    def _repr_html_(self) -> str | None:
        return self._linked().html(self) if hasattr(self, "_view") else None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def _link(self, view: Any) -> None:
        object.__setattr__(self, "_view", view)

    def _linked(self) -> Any:
        if (view := getattr(self, "_view", None)) is None:
            raise BiaslensError("This slice is a copy, and does not know its run. Take it from run.slices.")
        return view
