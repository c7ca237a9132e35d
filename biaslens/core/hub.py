"""Loading models from the Hugging Face hub."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def cached_first(load: Callable[[], T]) -> T:
    """Load from the files that are already downloaded, and ask the hub only if they are not enough.

    Otherwise the libraries check every file for updates, which without a network takes minutes of retries.
    """
    from huggingface_hub import constants

    offline, constants.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE, True
    try:
        return load()
    except Exception:
        if offline:
            raise
    finally:
        constants.HF_HUB_OFFLINE = offline
    return load()
