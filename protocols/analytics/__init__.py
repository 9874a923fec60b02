"""Counts, sums, means, variances, correlations, histograms and quantiles, with intervals."""

from fedsec.protocols.analytics.correlations import Correlation
from fedsec.protocols.analytics.estimate import Estimate
from fedsec.protocols.analytics.functions import (
    correlation,
    count,
    describe,
    histogram,
    mean,
    quantiles,
    sum,
    variance,
)
from fedsec.protocols.analytics.histograms import Counts, Histogram
from fedsec.protocols.analytics.moments import Count, Mean, Sum, Variance
from fedsec.protocols.analytics.order_statistics import QuantileEstimates, Quantiles
from fedsec.protocols.analytics.statistic import Statistics, together

__all__ = [
    "Correlation",
    "Count",
    "Counts",
    "Estimate",
    "Histogram",
    "Mean",
    "QuantileEstimates",
    "Quantiles",
    "Statistics",
    "Sum",
    "Variance",
    "correlation",
    "count",
    "describe",
    "histogram",
    "mean",
    "quantiles",
    "sum",
    "together",
    "variance",
]
