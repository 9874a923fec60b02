"""Directed acyclic graphs: building one from votes, and what its equivalence class fixes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import combinations
from typing import Generic, TypeVar

V = TypeVar("V", bound=Hashable)


class Acyclic(Generic[V]):
    """A graph that takes only the arcs that close no cycle."""

    def __init__(self, arcs: Iterable[tuple[V, V]] = ()) -> None:
        self._children: dict[V, list[V]] = defaultdict(list)
        for cause, effect in arcs:
            self.add(cause, effect)

    def descendants(self, node: V) -> set[V]:
        """`node`, and all that it leads to."""
        seen, pending = {node}, [node]
        while pending:
            new = set(self._children[pending.pop()]) - seen
            seen |= new
            pending += new
        return seen

    def add(self, cause: V, effect: V) -> bool:
        """Add the arc unless `effect` already leads to `cause`, and say whether it was added."""
        if cause in self.descendants(effect):
            return False
        self._children[cause].append(effect)
        return True

    def add_either_way(self, cause: V, effect: V) -> tuple[V, V]:
        """Add an arc between two nodes, reversed if it would close a cycle, and return it."""
        if self.add(cause, effect):
            return cause, effect
        self._children[effect].append(cause)
        return effect, cause


def compelled(
    arcs: Iterable[tuple[V, V]], known: Callable[[V, V], bool] = lambda cause, effect: False
) -> set[tuple[V, V]]:
    """The arcs of a DAG that every equivalent DAG shares, given that the `known` ones are fixed.

    These are the arcs of v-structures, and those that then follow by the four rules of Meek
    (Causal inference and causal explanation with background knowledge, UAI 1995).
    """
    open_arcs = list(arcs)
    parents: dict[V, set[V]] = defaultdict(set)
    adjacent: dict[V, set[V]] = defaultdict(set)
    for cause, effect in open_arcs:
        parents[effect].add(cause)
        adjacent[cause].add(effect)
        adjacent[effect].add(cause)
    fixed = {(a, b) for a, b in open_arcs if known(a, b) or parents[b] - adjacent[a] - {a}}

    def follows(a: V, b: V) -> bool:
        if any((c, a) in fixed and c not in adjacent[b] for c in parents[a]):
            return True
        into_b = [c for c in parents[b] & adjacent[a] if (c, b) in fixed]
        return (
            any((a, c) in fixed for c in into_b)
            or any(c not in adjacent[d] and {c, d} - parents[a] for c, d in combinations(into_b, 2))
            or any(
                (d, c) in fixed and d not in adjacent[b]
                for c in into_b
                for d in parents[c] & adjacent[a]
            )
        )

    while found := {arc for arc in open_arcs if arc not in fixed and follows(*arc)}:
        fixed |= found
    return fixed
