"""The saved classifiers that `--model` takes."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fedsec.protocols.boosting import Model
    from fedsec.protocols.evaluation import Calibrator


def load_classifier(path: Path) -> Model | Calibrator:
    """What `fedsec boost` or `fedsec calibrate` saved."""
    from fedsec.protocols import boosting
    from fedsec.protocols.evaluation import calibration, storage

    if storage.format_of(path) == calibration.FORMAT:
        return calibration.Calibrator.load(path)
    return boosting.load(path)
