"""Opening any file that this package saves."""

from __future__ import annotations

from pathlib import Path

from fedsec import codec
from fedsec.errors import FormatError
from fedsec.limits import MAX_DOCUMENT_BYTES
from fedsec.protocols.evaluation import calibration, reference, scaler


def format_of(path: codec.PathLike) -> str:
    """What a saved file says that it holds."""
    try:
        with Path(path).open("rb") as file:
            text = file.read(MAX_DOCUMENT_BYTES)
    except OSError as error:
        raise FormatError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    return codec.decode_json(text, codec.Stamp, path).format


def load(path: codec.PathLike) -> calibration.Calibrator | reference.Reference | scaler.Scaler:
    """Read a saved calibrator, drift reference or scaler."""
    match format_of(path):
        case reference.FORMAT:
            return reference.Reference.load(path)
        case scaler.FORMAT:
            return scaler.Scaler.load(path)
    return calibration.Calibrator.load(path)
