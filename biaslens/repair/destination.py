"""The folder that `repair` writes. Its `repair.json` lists the other files, so that a later repair knows its own."""

import hashlib
import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from biaslens.core.outputs import Kind, Writer
from biaslens.core.store import as_json
from biaslens.models.folders import CONFIG, MODEL_FILES
from biaslens.repair.last_layer import Repair

WEIGHTS = "image_weights.csv"
_RESULT = "repair.json"


class Destination:
    """The output folder. Making one raises BiaslensError if it may not be written."""

    def __init__(self, folder: Path, writer: Writer) -> None:
        self.folder = folder
        self._writer = writer
        self._earlier: dict[str, str] = {}
        with suppress(OSError, ValueError, LookupError, TypeError):
            self._earlier = dict(json.loads((folder / _RESULT).read_bytes())["files"])
        self._kind = Kind("as an earlier repair left it", self._is_own)
        writer.check_folder(folder, self._kind, [*MODEL_FILES, WEIGHTS, _RESULT])

    def write(self, result: Repair, files: dict[str, bytes]) -> Repair:
        """Write the files, and delete an earlier repair's others, lest they pass for this one's."""
        stale = [path for path in self.folder.glob("*") if path.name not in (*files, _RESULT) and self._is_own(path)]
        if CONFIG not in files and (self.folder / CONFIG).exists() and self.folder / CONFIG not in stale:
            result = replace(result, notes=[*result.notes, f"{self.folder / CONFIG} is not from this repair."])
        result = replace(result, files={name: hashlib.sha256(content).hexdigest() for name, content in files.items()})
        self._writer.write_folder(self.folder, self._kind, {**files, _RESULT: as_json(result)})
        for path in stale:
            path.unlink()
        return result

    def _is_own(self, path: Path) -> bool:
        if path.name == _RESULT:
            return bool(self._earlier)
        if path.name not in self._earlier or not path.is_file():
            return False
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == self._earlier[path.name]
