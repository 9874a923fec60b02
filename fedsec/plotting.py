"""What every plot shares. Matplotlib loads only when something is drawn."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def axes_or_new(ax: Axes | None, *, size: tuple[float, float] = (6.0, 3.6)) -> Axes:
    """The caller's axes, or those of a new figure."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    new: Axes = plt.subplots(figsize=size, layout="constrained")[1]
    new.spines[["top", "right"]].set_visible(False)
    return new


def literal(text: object) -> str:
    """A user's name or category, which matplotlib must not read as mathematics."""
    return str(text).replace("$", r"\$")
