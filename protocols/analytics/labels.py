"""Bins in an index, and as people read them.

An `IntervalIndex` closes all its bins on one side. So a last bin that holds its right edge ends, in
the index, at the next float. For showing, that bin is closed at the edge itself.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from fedsec.data.columns import MAX_EXACT_INTEGER

if TYPE_CHECKING:
    import pandas as pd


def readable(index: pd.Index) -> pd.Index:
    """`index` with a last bin such as [1, 5.000000000000001) written as [1, 5], which it equals."""
    import pandas as pd

    if isinstance(index, pd.MultiIndex):
        return index.set_levels([readable(level) for level in index.levels])
    if not isinstance(index, pd.IntervalIndex) or index.closed != "left" or index.isna().all():
        return index
    end = float(index.right.max())
    if end.is_integer() and abs(end) <= MAX_EXACT_INTEGER:  # one past an integer column's bound
        return index
    edge = math.nextafter(end, -math.inf)
    cells = index.to_numpy(object, copy=True)
    last = index.right == end
    cells[last] = pd.Interval(index.left[last][0], edge, "both")
    return pd.Index(cells, dtype=object, name=index.name)


def relabelled(table: Any) -> Any:
    """A Series or DataFrame under its `readable` index."""
    return table.set_axis(readable(table.index))
