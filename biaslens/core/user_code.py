"""Load what a user names as file.py:name. Only a spec that was given in this very call may come here."""

import importlib.util
import sys
from pathlib import Path
from typing import Any

from biaslens.core.errors import BiaslensError


def defined_in(spec: str, remedy: str) -> Any:
    file, _, name = spec.rpartition(":")
    path = Path(file).resolve()
    found = importlib.util.spec_from_file_location(f"biaslens_user_{path.stem}", path)
    assert found is not None and found.loader is not None
    module = sys.modules[found.name] = importlib.util.module_from_spec(found)
    # As when Python runs a script, the file can import its neighbours.
    sys.path.insert(0, str(path.parent))
    found.loader.exec_module(module)
    if (defined := getattr(module, name, None)) is None:
        raise BiaslensError(f'{file} defines no "{name}". {remedy}')
    return defined
