"""A graph drawn in layers, with causes above their effects."""

from __future__ import annotations

import graphlib
import textwrap
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from fedsec.plotting import axes_or_new, literal
from fedsec.protocols.causal.knowledge import Edge

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from fedsec.protocols.causal.graph import Graph

Point = tuple[float, float]

MAX_EDGES_DRAWN = 150
_MAX_LONERS_NAMED = 12
_LINE_LETTERS = 16
_LETTER, _GAP, _LAYER = 0.075, 0.22, 0.8  # inches, at the full size of type
_TYPE_POINTS = 9
_MAX_INCHES = 24
_SWEEPS = 12


def draw(graph: Graph, ax: Axes | None) -> Axes:
    """Draw the strongest edges, and name the columns that have none."""
    from matplotlib.patches import FancyArrowPatch

    links = graph.links[:MAX_EDGES_DRAWN]
    edges = [(link.cause, link.effect) for link in links]
    labels = {name: _label(name) for edge in edges for name in edge}
    widths = {name: _LETTER * max(map(len, text.split("\n"))) for name, text in labels.items()}
    routes = _routes(edges, widths)
    places = {
        name: route[end]
        for edge, route in routes.items()
        for name, end in zip(edge, (0, -1), strict=True)
    }
    points = np.array([(0, 0), *(point for route in routes.values() for point in route)], float)
    low, high = points.min(axis=0) - (0.75, 0.4), points.max(axis=0) + np.array([0.75, 0.4])
    width, height = np.clip(high - low + (0.2, 0.9), (6, 2), _MAX_INCHES)
    ax = axes_or_new(ax, size=(width, height))
    ax.set(xlim=(low[0], high[0]), ylim=(high[1], low[1]), xticks=[], yticks=[], frame_on=False)
    room = np.array(ax.bbox.size) / ax.figure.dpi / (high - low)
    scale = min(1.0, 1.25 * float(room.min()))

    box = {"boxstyle": "round,pad=0.3", "facecolor": "#eaf1f8", "edgecolor": "#4878a8"}
    texts = {
        name: ax.text(
            *place,
            literal(labels[name]),
            ha="center",
            va="center",
            size=_TYPE_POINTS * scale,
            bbox=box,
        )
        for name, place in places.items()
    }
    strongest = max([1e-9, *(link.strength for link in links)])
    for link in links:
        route = routes[link.cause, link.effect]
        for start, end in pairwise(route):
            first, last = start is route[0], end is route[-1]
            arrow = FancyArrowPatch(
                start,
                end,
                arrowstyle="-|>" if link.settled and last else "-",
                linestyle="solid" if link.settled else (0, (3, 1.5)),
                color="#33383d" if link.settled else "#8a9199",
                linewidth=(0.5 + 2.5 * link.strength / strongest) * scale,
                mutation_scale=12 * scale,
                patchA=texts[link.cause].get_bbox_patch() if first else None,
                patchB=texts[link.effect].get_bbox_patch() if last else None,
                shrinkA=0,
                shrinkB=last,
                zorder=4,  # after the labels, whose boxes get their size only as they are drawn
            )
            ax.add_patch(arrow)
    ax.set_title(f"Causal graph ({graph.method})")
    ax.set_xlabel(literal(_caption(graph)), size=8, color="#555b61", wrap=True)
    return ax


def _label(name: str) -> str:
    return textwrap.fill(name, _LINE_LETTERS, max_lines=2, placeholder="…")


def _caption(graph: Graph) -> str:
    lines = ["Arrows are settled directions, and dashed lines are open ones. Wider is stronger."]
    if len(graph.links) > MAX_EDGES_DRAWN:
        lines.append(f"The strongest {MAX_EDGES_DRAWN} of {len(graph.links):,} edges are drawn.")
    linked = {name for edge in graph.edges for name in edge}
    if loners := [name[:40] for name in graph.nodes if name not in linked]:
        more = len(loners) - _MAX_LONERS_NAMED
        named = ", ".join(loners[:_MAX_LONERS_NAMED])
        lines.append(f"No edge: {named}" + (f" and {more:,} more" if more > 0 else ""))
    return "\n".join(lines)


def _routes(edges: Sequence[Edge], widths: dict[str, float]) -> dict[Edge, list[Point]]:
    """Each edge's points, one in every layer that it meets (Sugiyama, Tagawa and Toda, 1981)."""
    from scipy.optimize import isotonic_regression

    depths = _depths(edges)
    chains: dict[Edge, list[Hashable]] = {
        (a, b): [a, *((a, b, depth) for depth in range(depths[a] + 1, depths[b])), b]
        for a, b in edges
    }
    layers: dict[int, dict[Hashable, float]] = defaultdict(dict)  # each node's room
    beside: dict[Hashable, list[Hashable]] = defaultdict(list)
    for (cause, _), chain in chains.items():
        for depth, node in enumerate(chain, start=depths[cause]):
            layers[depth][node] = _GAP + (widths[node] + _GAP / 2 if isinstance(node, str) else 0)
        for upper, lower in pairwise(chain):
            beside[upper].append(lower)
            beside[lower].append(upper)

    def arrange(rng: np.random.Generator) -> dict[Hashable, float]:
        """Move each layer's nodes as near to their neighbours as their widths allow."""
        x = {node: rng.normal() for node in beside}
        for depth in [*sorted(layers), *sorted(layers, reverse=True)] * _SWEEPS:
            wanted = {
                n: sum(x[other] for other in beside[n]) / len(beside[n]) for n in layers[depth]
            }
            nodes = sorted(wanted, key=wanted.__getitem__)
            room = np.array([layers[depth][node] for node in nodes])
            packed = np.cumsum(room) - room / 2
            slack = isotonic_regression([wanted[node] for node in nodes] - packed).x
            x.update(zip(nodes, (packed + slack).tolist(), strict=True))
        return x

    def length(x: dict[Hashable, float]) -> float:
        return sum(abs(x[node] - x[other]) for node, others in beside.items() for other in others)

    x = min((arrange(np.random.default_rng(seed)) for seed in range(_SWEEPS)), key=length)
    centre = float(np.mean(list(x.values()))) if x else 0.0
    return {
        edge: [
            (x[node] - centre, depth * _LAYER) for depth, node in enumerate(chain, depths[edge[0]])
        ]
        for edge, chain in chains.items()
    }


def _depths(edges: Sequence[Edge]) -> dict[str, int]:
    """Each node's layer: below all its causes, and no higher above its effects than need be."""
    causes, effects = defaultdict(list), defaultdict(list)
    for cause, effect in edges:
        causes[effect].append(cause)
        effects[cause].append(effect)
    order = list(graphlib.TopologicalSorter(causes).static_order())
    depths: dict[str, int] = {}
    for name in order:
        depths[name] = max((depths[cause] + 1 for cause in causes[name]), default=0)
    for name in reversed(order):
        if len(effects[name]) > len(causes[name]):
            depths[name] = min(depths[effect] for effect in effects[name]) - 1
    return depths
