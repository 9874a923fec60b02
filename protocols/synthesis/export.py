"""A model as a pgmpy object."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fedsec.limits import check_limit
from fedsec.protocols.pgmpy_warnings import quiet_pgmpy
from fedsec.protocols.synthesis.cells import ColumnCells
from fedsec.protocols.synthesis.domain import Floats, Scope, Variable
from fedsec.protocols.synthesis.graphical import GraphicalModel
from fedsec.protocols.synthesis.task import MAX_CELLS


def bayesian_network(columns: Sequence[ColumnCells], distribution: GraphicalModel) -> Any:
    """A node for what each clique adds, and for each other level that a separator holds."""
    with quiet_pgmpy():
        from pgmpy.factors.discrete import TabularCPD
        from pgmpy.models import DiscreteBayesianNetwork

    domain = distribution.domain
    taken = {column.axis.column for column in columns}

    def node(variable: Variable) -> tuple[str, list[object]]:
        column, size = columns[variable[0]], domain.size([variable])
        if size == column.size:
            return column.axis.column, column.labels()
        name = f"{column.axis.column} in {size} groups"
        while name in taken:
            name += "'"
        return name, list(range(size))

    network = DiscreteBayesianNetwork()
    for child, given, table in _conditionals(distribution):
        name, parents = node(child)[0], [node(variable)[0] for variable in given]
        network.add_node(name)
        network.add_edges_from((parent, name) for parent in parents)
        states = dict(map(node, (child, *given)))
        sizes = list(domain.shape(given))
        network.add_cpds(
            TabularCPD(name, len(table), table, parents or None, sizes or None, states)
        )
    return network


def _conditionals(distribution: GraphicalModel) -> Iterator[tuple[Variable, Scope, Floats]]:
    """Each variable, its parents and its table given them, with parents first."""
    domain = distribution.domain
    levels: list[set[int]] = [set() for _ in range(len(domain))]

    def conditional(
        child: Variable, given: Scope, scope: Scope, chances: Floats | float
    ) -> tuple[Variable, Scope, Floats]:
        shape = domain.size([child]), domain.size(given)
        check_limit(shape[0] * shape[1], MAX_CELLS, "cells in a table", "Fit with lower max_cells.")
        table = np.zeros(shape)
        table[domain.index(scope, (child,)), domain.index(scope, given)] = chances
        table[:, table.sum(axis=0) == 0] = 1 / len(table)  # parents that never occur
        levels[child[0]].add(child[1])
        return child, given, table

    for position, (scope, separator, added) in reversed(list(enumerate(distribution.cliques))):
        for column, level in separator:
            if level not in levels[column]:  # no clique adds it, but it follows from a finer one
                finer = ((column, min(known for known in levels[column] if known > level)),)
                yield conditional((column, level), finer, finer, 1.0)
        child = (added, dict(scope)[added])
        yield conditional(child, separator, scope, distribution.conditional(position))
