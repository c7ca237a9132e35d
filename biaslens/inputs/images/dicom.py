"""DICOM files, as a viewer first shows them."""

import io
from typing import Any

import numpy as np

from biaslens.core.errors import require

_FAR = 1e12  # beyond any window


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
    values = pixels.apply_modality_lut(stored, file).astype(float)
    if file.get("VOILUTSequence"):
        values, black, white = _looked_up(values, file.VOILUTSequence[0])
    elif _has_window(file):
        with np.errstate(over="ignore"):  # a sigmoid window
            black, white = pixels.apply_windowing(np.array([-_FAR, _FAR]), file)
            values = pixels.apply_windowing(values, file)
    elif without_window and bits > 8:
        black, white = without_window
    else:
        lowest = -(1 << bits - 1) if file.PixelRepresentation else 0
        black, white = np.sort(pixels.apply_modality_lut(np.array([lowest, lowest + (1 << bits) - 1]), file))
    shares = np.clip((values - black) / (white - black or 1), 0, 1)
    return np.rint(255 * (1 - shares if file.PhotometricInterpretation == "MONOCHROME1" else shares)).astype(np.uint8)


def _looked_up(values: np.ndarray, item: Any) -> tuple[np.ndarray, float, float]:
    """The values through a VOI table, and its black and white. Those past its ends get the ends (PS3.3 C.11.2.1.1)."""
    entries, first, _ = item.LUTDescriptor
    table = item.LUTData
    if isinstance(table, bytes):
        table = np.frombuffer(table, "<u1" if len(table) < 2 * (entries or 1 << 16) else "<u2")
    table = np.asarray(table, float)
    return table.take(np.rint(values).astype(np.int64) - first, mode="clip"), table.min(), table.max()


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
    for name in ("RescaleSlope", "RescaleIntercept", "VOILUTFunction"):
        if name in file and file[name].is_empty:
            del file[name]
    syntax = file.file_meta.TransferSyntaxUID
    if not pydicom.pixels.get_decoder(syntax).is_available:
        raise ValueError(f"no decoder for {syntax.name}; install python-gdcm")
    if syntax == pydicom.uid.JPEGExtended12Bit and file.BitsStored > 8:
        import imagecodecs

        frames = pydicom.encaps.generate_frames(file.PixelData, number_of_frames=int(file.get("NumberOfFrames", 1)))
        return file, imagecodecs.jpeg8_decode(next(frames))
    return file, pydicom.pixels.pixel_array(file, index=0)


def _has_window(file: Any) -> bool:
    widths = np.atleast_1d(np.array(file.get("WindowWidth") or 0, float))
    return bool(file.get("VOILUTSequence")) or (file.get("WindowCenter") is not None and widths[0] > 0)
