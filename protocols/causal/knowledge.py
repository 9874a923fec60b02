"""What the user knows beforehand: arcs that are required or forbidden, and tiers."""

from __future__ import annotations

import graphlib
from collections.abc import Iterable, Sequence

from fedsec.data.columns import list_choices
from fedsec.errors import InvalidArgument, SchemaError
from fedsec.protocols.causal.search import Parents

Edge = tuple[str, str]
Arc = tuple[int, int]


class Knowledge:
    """Checked constraints on a graph, by the variables' positions in `names`.

    Attributes:
        required: each variable's required parents.
    """

    def __init__(
        self,
        names: Sequence[str],
        require: Iterable[Edge] = (),
        forbid: Iterable[Edge] = (),
        tiers: Iterable[Iterable[str]] = (),
    ) -> None:
        self._names = names
        self._positions = {name: position for position, name in enumerate(names)}
        self._forbidden = set(self._arcs(forbid, "forbid"))
        self._required = set(self._arcs(require, "require"))
        self._tiers = self._ranks(tiers)
        causes: list[list[int]] = [[] for _ in names]
        for cause, effect in self.required_arcs:
            causes[effect].append(cause)
        self.required: list[Parents] = [tuple(members) for members in causes]
        self._check_consistent()

    @property
    def required_arcs(self) -> list[Arc]:
        """Every required arc."""
        return sorted(self._required)

    def allows(self, cause: int, effect: int) -> bool:
        """Whether a graph may have this arc."""
        if (cause, effect) in self._forbidden or (effect, cause) in self._required:
            return False
        if cause in self._tiers and effect in self._tiers:
            return cause != effect and self._tiers[cause] <= self._tiers[effect]
        return cause != effect

    def candidates(self, edges: Iterable[Arc]) -> list[list[int]]:
        """Each variable's possible parents, if either direction of `edges` is considered."""
        causes: list[set[int]] = [set() for _ in self._names]
        for one, other in edges:
            for cause, effect in ((one, other), (other, one)):
                if self.allows(cause, effect):
                    causes[effect].add(cause)
        return [sorted(members) for members in causes]

    def _position(self, name: object, option: str) -> int:
        if not isinstance(name, str) or name not in self._positions:
            raise SchemaError(
                f"{option} names {name!r}, which is not among the graph's columns. Choose from "
                f"{list_choices(name, sorted(self._names))}."
            )
        return self._positions[name]

    def _arcs(self, edges: Iterable[Edge], option: str) -> Iterable[Arc]:
        for cause, effect in name_pairs(edges, option):
            yield self._position(cause, option), self._position(effect, option)

    def _ranks(self, tiers: Iterable[Iterable[str]]) -> dict[int, int]:
        ranks: dict[int, int] = {}
        for rank, tier in enumerate(tiers if is_list(tiers) else [None]):
            if tier is None or not is_list(tier):
                raise InvalidArgument("tiers is a list of lists, as in [['age', 'sex'], ['pay']].")
            for name in tier:
                if ranks.setdefault(self._position(name, "tiers"), rank) != rank:
                    raise InvalidArgument(f"{name!r} is in two tiers. Keep it in one.")
        return ranks

    def _check_consistent(self) -> None:
        names = self._names
        for cause, effect in sorted(self._required & self._forbidden):
            raise InvalidArgument(
                f"{names[cause]!r} → {names[effect]!r} is both required and forbidden. Drop one."
            )
        try:
            order = list(graphlib.TopologicalSorter(dict(enumerate(self.required))).static_order())
        except graphlib.CycleError as error:
            cycle = " → ".join(repr(names[variable]) for variable in error.args[1])
            raise InvalidArgument(f"The required edges form a cycle: {cycle}. Drop one.") from None
        latest: dict[int, tuple[int, int]] = {}  # the tier and position of the latest ancestor
        for effect in order:
            tier, cause = max((latest[p] for p in self.required[effect]), default=(-1, effect))
            if tier > self._tiers.get(effect, tier):
                raise InvalidArgument(
                    f"The required edges make {names[cause]!r} a cause of {names[effect]!r}, "
                    "which is in an earlier tier. Drop an edge, or change the tiers."
                )
            latest[effect] = max((tier, cause), (self._tiers.get(effect, -1), effect))


def name_pairs(edges: Iterable[Edge], option: str) -> list[Edge]:
    """`edges` as a list of pairs, if that is what it holds."""
    listed = edges if is_list(edges) else [()]
    pairs = [tuple(edge) if is_list(edge) and not isinstance(edge, set) else () for edge in listed]
    if any(len(pair) != 2 for pair in pairs):
        raise InvalidArgument(f"{option} is a list of (cause, effect) pairs: [('age', 'pay')].")
    return [(cause, effect) for cause, effect in pairs]


def is_list(value: object) -> bool:
    """Whether `value` holds several things, and is not one name."""
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)
