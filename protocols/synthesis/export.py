"""A model as a pgmpy object."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from fedsec.limits import check_limit
from fedsec.protocols.pgmpy_warnings import quiet_pgmpy
from fedsec.protocols.synthesis.cells import ColumnCells
from fedsec.protocols.synthesis.domain import Variable
from fedsec.protocols.synthesis.graphical import GraphicalModel
from fedsec.protocols.synthesis.task import MAX_CELLS


def bayesian_network(columns: Sequence[ColumnCells], distribution: GraphicalModel) -> Any:
    """One node for each clique: what it adds, given its separator."""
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
    for position, (scope, separator, column) in reversed(list(enumerate(distribution.cliques))):
        child = (column, dict(scope)[column])
        shape = domain.size([child]), domain.size(separator)
        check_limit(shape[0] * shape[1], MAX_CELLS, "cells in a table", "Fit with lower max_cells.")
        table = np.zeros(shape)
        cells = domain.index(scope, (child,)), domain.index(scope, separator)
        table[cells] = distribution.conditional(position)
        table[:, table.sum(axis=0) == 0] = 1 / len(table)  # parents that never occur

        name, parents = node(child)[0], [node(variable)[0] for variable in separator]
        network.add_node(name)
        network.add_edges_from((parent, name) for parent in parents)
        states = dict(map(node, (child, *separator)))
        sizes = list(domain.shape(separator))
        network.add_cpds(TabularCPD(name, shape[0], table, parents or None, sizes or None, states))
    return network
