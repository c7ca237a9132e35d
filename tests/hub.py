"""Skip a test only if the hub refuses a download. Whatever goes wrong after that is a failure."""

import pytest
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError


def download_or_skip(model):
    for name in ("config.json", "model.safetensors"):
        if not isinstance(try_to_load_from_cache(model, name), str):
            try:
                hf_hub_download(model, name)
            except (HfHubHTTPError, LocalEntryNotFoundError) as error:
                pytest.skip(f"THE HUB REFUSED {model}, SO IT IS UNTESTED: {error}")
