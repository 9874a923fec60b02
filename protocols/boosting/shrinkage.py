"""Newton steps from noisy sums, shrunk by how much of them the noise can explain.

Near the optimum, a cell's sums obey `h·f − g = h·target + noise`, where f is the present effect.
The target has a Gaussian prior of unknown scale. Each estimate averages over a ladder of scales,
weighted by their likelihood and by how often other estimates found them, so strong effects pass
nearly whole and absent ones are wiped out.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fedsec.protocols.boosting.ensemble import Floats

SCALES = 2.0 ** np.arange(-6, 1.1, 0.5)  # prior deviations of an effect, in log-odds


class Posterior(NamedTuple):
    """An estimate, cells × margins, with its weight on each scale and its degrees of freedom."""

    mean: Floats
    scales: Floats
    freedom: float


def denoised(h: Floats, variance: float) -> Floats:
    """Hessians, cells × margins, pulled towards their mean if noise explains their spread."""
    centre, spread = h.mean(axis=0), h.var(axis=0)
    trust = np.maximum(spread - variance, 0) / np.maximum(spread, 1e-12)
    pulled = np.maximum(centre + trust * (h - centre), 0)
    # Beside cells that stand clear of the noise, one that does not is most likely empty.
    return np.asarray(pulled * (1 - trust * variance / (variance + pulled**2 + 1e-12)))


def independent(h: Floats, response: Floats, noise: Floats, prior: Floats) -> Posterior:
    """The estimate for cells that have nothing in common. `noise` is the response's variance."""
    whitened = response / np.sqrt(noise)
    factor, scales, freedom = _shrink(h**2 / noise, whitened, prior)
    return Posterior(factor * whitened * h / np.sqrt(noise), scales, freedom)


def correlated(
    design: Floats, kernel: Floats, response: Floats, noise: Floats, prior: Floats
) -> Posterior:
    """The estimate when `response = design @ target + noise`, and `kernel` ties targets together.

    `design` is margins × observed cells × estimated cells.
    """
    deviation = np.sqrt(noise).T[:, :, None]
    scaled = design / deviation
    signal, basis = np.linalg.eigh(scaled @ kernel @ scaled.mT)
    whitened = basis.mT @ (response.T[:, :, None] / deviation)
    factor, scales, freedom = _shrink(np.maximum(signal, 0)[:, :, None], whitened, prior)
    mean = kernel @ scaled.mT @ basis @ (factor * whitened)
    return Posterior(mean[:, :, 0].T, scales, freedom)


def _shrink(signal: Floats, whitened: Floats, prior: Floats) -> tuple[Floats, Floats, float]:
    """At scale s, each entry of `whitened` is normal with variance 1 + s²·signal."""
    spread = 1 + np.outer(SCALES**2, signal)
    evidence = np.log(prior) - (np.log(spread) + whitened.ravel() ** 2 / spread).sum(axis=1) / 2
    scales = np.exp(evidence - evidence.max())
    scales /= scales.sum()
    factor = ((scales * SCALES**2) @ (1 / spread)).reshape(signal.shape)
    return factor, scales, float((factor * signal).sum())
