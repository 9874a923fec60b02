"""A model's life after training: evaluate it, calibrate it, scale its inputs, watch for drift."""

from fedsec.protocols.evaluation.calibration import Calibrator, calibrate
from fedsec.protocols.evaluation.outside import OutsideModel, install_classifier, outside_model
from fedsec.protocols.evaluation.quality import evaluate
from fedsec.protocols.evaluation.results import Evaluation, Metric

__all__ = [
    "Calibrator",
    "Evaluation",
    "Metric",
    "OutsideModel",
    "calibrate",
    "evaluate",
    "install_classifier",
    "outside_model",
]
