"""Loading models from the Hugging Face hub."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

_NO_ACCESS = (
    "the hub refuses it, so it is misspelt, private or gated. For the last two, set HF_TOKEN and accept its terms"
)
_REFUSALS = {
    401: _NO_ACCESS,
    403: _NO_ACCESS,
    429: "the hub limits how often it is asked. Wait a few minutes, or set HF_TOKEN",
}
_OFFLINE_LOCK = threading.RLock()  # the setting is global


def cached_first(load: Callable[[], T]) -> T:
    """Load from the files that are already downloaded, and ask the hub only if they are not enough.

    Otherwise the libraries check every file for updates, which without a network takes minutes of retries.
    """
    from huggingface_hub import constants

    with _OFFLINE_LOCK:
        offline = constants.HF_HUB_OFFLINE
        constants.HF_HUB_OFFLINE = True
        try:
            return load()
        except Exception:
            if offline:
                raise
        finally:
            constants.HF_HUB_OFFLINE = offline
    try:
        return load()
    except Exception as error:
        cause: BaseException | None = error
        while cause and not (said := _REFUSALS.get(getattr(getattr(cause, "response", None), "status_code", 0))):
            cause = cause.__cause__ or cause.__context__
        if cause:
            raise ConnectionError(said) from None
        raise


def require_tokenizer_files(source: str) -> None:
    """Raise if a tokenizer's files are not at hand. Call it inside `cached_first`, before one is loaded.

    Offline, transformers does not raise for a missing tokenizer file: it falls back to defaults that give other tokens.
    """
    from huggingface_hub import constants, try_to_load_from_cache

    name = "tokenizer_config.json"
    if constants.HF_HUB_OFFLINE and not Path(source).is_dir() and try_to_load_from_cache(source, name) is None:
        raise FileNotFoundError(f"its {name} has not been downloaded")


def model_file(source: str, name: str) -> Path:
    """A file of a model, which is a local folder or a name on the hub."""
    if Path(source).is_dir():
        return Path(source, name)
    from huggingface_hub import _CACHED_NO_EXIST, hf_hub_download, try_to_load_from_cache

    # Asking again for a file that the hub has said is missing would, without a network, wait through its retries.
    if try_to_load_from_cache(source, name) is _CACHED_NO_EXIST:
        raise FileNotFoundError(f"it has no {name}")
    return Path(cached_first(lambda: hf_hub_download(source, name)))


def revision(source: str, config: str) -> str:
    """A folder's file sizes and times, or the commit of a hub model (the cached one when offline)."""
    if Path(source).is_dir():
        files = sorted(file for file in Path(source).resolve().iterdir() if file.is_file())
        return repr([(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files])
    return model_file(source, config).parent.name
