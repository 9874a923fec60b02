"""Counts, sums, means, variances, correlations, histograms and quantiles, with intervals."""

from fedsec.protocols.analytics.estimate import Estimate

__all__ = ["Estimate"]
