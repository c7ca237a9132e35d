"""DICOM files, as a viewer first shows them."""

import io
from typing import Any

import numpy as np

from biaslens.core.errors import require

_FAR = 1 << 24  # beyond any window


def is_dicom(data: bytes) -> bool:
    return data[128:132] == b"DICM"


def dicom_pixels(data: bytes, without_window: tuple[float, float] | None = None) -> np.ndarray:
    """The first frame in 8 bits, through the file's rescale and its first window or lookup table.

    A file that has neither gets the range `without_window`, or else that of its stored bits.
    """
    pixels = require("pydicom", "dicom").pixels
    file, stored = _first_frame(data)
    bits = file.BitsStored
    if file.PhotometricInterpretation == "PALETTE COLOR":
        stored = pixels.apply_color_lut(stored, file)
        bits = 8 * stored.itemsize
    if stored.ndim == 3:
        return (stored >> max(bits - 8, 0)).astype(np.uint8)
    lowest = -(1 << bits - 1) if file.PixelRepresentation else 0
    # Every possible value goes through the tables once.
    table = pixels.apply_modality_lut(np.arange(lowest, lowest + (1 << min(bits, 16))), file)
    black, white = without_window or (table.min(), table.max())
    if _has_window(file):
        with np.errstate(over="ignore"):  # a sigmoid window
            output = pixels.apply_voi_lut(np.r_[table, -_FAR, _FAR], file).astype(float)
        table, black, white = output[:-2], output.min(), output.max()
    table = np.clip((table - black) / (white - black or 1), 0, 1)
    table = 1 - table if file.PhotometricInterpretation == "MONOCHROME1" else table
    return np.rint(table * 255).astype(np.uint8).take(stored.astype(np.int64) - lowest, mode="clip")


def values_without_window(data: bytes) -> np.ndarray | None:
    """The rescaled values of a grey file of more than 8 bits that does not say which of them to show."""
    file, stored = _first_frame(data)
    if _has_window(file) or file.BitsStored <= 8 or not file.PhotometricInterpretation.startswith("MONOCHROME"):
        return None
    return np.asarray(require("pydicom", "dicom").pixels.apply_modality_lut(stored, file))


def _first_frame(data: bytes) -> tuple[Any, np.ndarray]:
    pydicom = require("pydicom", "dicom")
    file = pydicom.dcmread(io.BytesIO(data))
    # An enhanced file keeps its rescale and window in functional groups.
    for groups in filter(None, map(file.get, ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"))):
        for items in filter(None, map(groups[0].get, ("PixelValueTransformationSequence", "FrameVOILUTSequence"))):
            file.update(items[0])
    syntax = file.file_meta.TransferSyntaxUID
    if not pydicom.pixels.get_decoder(syntax).is_available:
        raise ValueError(f"no decoder for {syntax.name}; install python-gdcm")
    return file, pydicom.pixels.pixel_array(file, index=0)


def _has_window(file: Any) -> bool:
    return bool(file.get("VOILUTSequence")) or None not in (file.get("WindowCenter"), file.get("WindowWidth"))
