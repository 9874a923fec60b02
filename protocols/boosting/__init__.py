"""Boosted trees from noisy sums of gradients."""

from fedsec.protocols.boosting.framework import PRESETS, Recipe
from fedsec.protocols.boosting.model import Model, load
from fedsec.protocols.boosting.training import train

__all__ = ["PRESETS", "Model", "Recipe", "load", "train"]
