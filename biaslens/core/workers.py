"""Where tasks run: in this process, or on a cluster that also keeps their results."""

from collections.abc import Callable, Iterator, Sequence
from itertools import starmap
from typing import Any


class Workers:
    """This process alone. A handle to a result is then the result itself."""

    def submit(self, task: Callable[..., Any], *arguments: Any) -> Any:
        """A handle to the task's result. An argument may be such a handle, and reaches the task as its value."""
        return task(*arguments)

    def fetch(self, handle: Any) -> Any:
        return handle

    def map(self, task: Callable[..., Any], jobs: Sequence[tuple[Any, ...]]) -> Iterator[Any]:
        """The task's result for each job's arguments, in order."""
        return starmap(task, jobs)


HERE = Workers()
