"""DICOM files, as a viewer first shows them."""

import io

import numpy as np

from biaslens.core.errors import require


def is_dicom(data: bytes) -> bool:
    return data[128:132] == b"DICM"


def dicom_pixels(data: bytes) -> np.ndarray:
    """The first frame in 8 bits, through the file's rescale and its first window or lookup table.

    Without either, the range is that of the stored bits: stretching each image would hide that some are dark.
    """
    pydicom = require("pydicom", "dicom")
    file = pydicom.dcmread(io.BytesIO(data))
    stored = pydicom.pixels.pixel_array(file, index=0)
    bits = file.BitsStored
    if file.PhotometricInterpretation == "PALETTE COLOR":
        stored = pydicom.pixels.apply_color_lut(stored, file)
        bits = 8 * stored.itemsize
    if stored.ndim == 3:
        return (stored >> max(bits - 8, 0)).astype(np.uint8)
    lowest = -(1 << bits - 1) if file.PixelRepresentation else 0
    # Every possible value goes through the tables once, which also gives the range of their output.
    table = pydicom.pixels.apply_modality_lut(np.arange(lowest, lowest + (1 << min(bits, 16))), file)
    table = pydicom.pixels.apply_voi_lut(table, file).astype(float)
    table = (table - table.min()) / (np.ptp(table) or 1)
    table = 1 - table if file.PhotometricInterpretation == "MONOCHROME1" else table
    return np.rint(table * 255).astype(np.uint8).take(stored.astype(np.int64) - lowest, mode="clip")
