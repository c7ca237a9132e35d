"""Find a run's images again, and make sure that they are the ones that were scanned."""

from pathlib import Path

from PIL import Image

from biaslens.core.errors import BiaslensError, explained, listing
from biaslens.core.records import Records
from biaslens.inputs.images.decoding import PixelRanges, Source, cache_key, load_image
from biaslens.inputs.paths import images_among, matched_rows, walk
from biaslens.inputs.pools.layouts import pool_on_disk
from biaslens.inputs.pools.shards import shards_among
from biaslens.inputs.tables.table import Columns

_REMEDY = "Give the folder that holds the scanned images now with --pool."


class MissingImages(BiaslensError):
    """The folder lacks some of a run's images, of which `row` is the first. `images` can still read the others."""

    def __init__(self, message: str, images: "RunImages", row: int) -> None:
        super().__init__(message)
        self.images = images
        self.row = row


class RunImages:
    """The picture of each row of a run."""

    def __init__(self, records: Records, sources: list[Source], pixel_ranges: PixelRanges) -> None:
        self._pixel_ranges = pixel_ranges
        self._records = records
        self._sources = sources

    @classmethod
    def find(cls, records: Records, root: Path | None, pixel_ranges: PixelRanges) -> "RunImages":
        if root is None:
            raise BiaslensError(f"This run was scanned without a folder of images. {_REMEDY}")
        if not root.exists():
            raise BiaslensError(f"The run's images are no longer in {root}. {_REMEDY}")
        files = walk(root)
        found: dict[str, Source] = dict(images_among(files))
        if root.is_file() or (shards_among(files) and not records.row_of.keys() <= found.keys()):
            pool = pool_on_disk(root, None, Columns(task="unlabelled"))
            found = dict(zip(pool.names, pool.sources or [], strict=False))
        names, known = records.names.tolist(), list(found)
        rows = dict(zip(names, matched_rows(names, known, lambda _: str(root)), strict=True))
        sources = [root / name if (row := rows[name]) is None else found[known[row]] for name in names]
        images = cls(records, sources, pixel_ranges)
        if missing := [name for name, row in rows.items() if row is None and not (root / name).is_file()]:
            message = f"{root} lacks {len(missing)} of the run's images: {listing(missing, 3)}. {_REMEDY}"
            raise MissingImages(message, images, records.row_of[missing[0]])
        return images

    def __getitem__(self, row: int) -> Image.Image:
        return self.read(row)

    def read(self, row: int, side: int | None = None) -> Image.Image:
        return self.keyed(row, side)[0]

    def keyed(self, row: int, side: int | None) -> tuple[Image.Image, str]:
        """The picture, and the key under which caches keep what models made of it."""
        name = self._records.names[row]
        with explained(f'The image "{name}" can no longer be read', _REMEDY):
            image, digest = load_image(self._sources[row], side, self._pixel_ranges)
        if self._records.digests is not None and digest != self._records.digests[row]:
            raise BiaslensError(f'The image "{name}" has changed since the scan. Scan again, or restore it. {_REMEDY}')
        return image, cache_key(image, digest)
