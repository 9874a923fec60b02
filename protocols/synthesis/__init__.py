"""Synthetic data: a graphical model, fitted to noisy marginals, from which rows are drawn."""

from fedsec.protocols.synthesis.assessment import Quality, quality
from fedsec.protocols.synthesis.fitting import fit
from fedsec.protocols.synthesis.model import Model, load

__all__ = ["Model", "Quality", "fit", "load", "quality"]
