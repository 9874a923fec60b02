"""One round of Flower's own SecAgg+ workflow and client mod, with messages passed in memory.

`benchmarks.core` runs this in Flower's environment. Arguments: clients, entries, shares and
threshold. It prints the CPU seconds, once the mean is known to be right.
"""

from __future__ import annotations

import copy
import logging
import os
import sys
import time
from collections.abc import Iterable
from typing import Any

os.environ.update(FLWR_TELEMETRY_ENABLED="0", FLWR_DISABLE_UPDATE_CHECK="1")

import numpy as np
from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.client.mod import secaggplus_mod
from flwr.common import Code, FitRes, Status, ndarrays_to_parameters
from flwr.compat.common import recorddict_compat as compat
from flwr.server import LegacyContext
from flwr.server.compat.grid_client_proxy import GridClientProxy
from flwr.server.strategy import FedAvg
from flwr.server.workflow import SecAggPlusWorkflow
from flwr.server.workflow.constant import MAIN_CONFIGS_RECORD, MAIN_PARAMS_RECORD, Key
from flwr.supercore.task_identity import TaskIdentity

WEIGHT = 1000


def context_of(node: int) -> Context:
    return Context(run_id=1, node_id=node, node_config={}, state=RecordDict(), run_config={})


class MemoryGrid:
    def __init__(self, vectors: dict[int, Any]) -> None:
        self.vectors = vectors
        self.contexts = {node: context_of(node) for node in vectors}

    def send_and_receive(self, messages: Iterable[Message], **_: object) -> list[Message]:
        return [
            secaggplus_mod(copy.deepcopy(m), self.contexts[m.metadata.dst_node_id], self.fit)
            for m in messages
        ]

    def fit(self, message: Message, context: Context) -> Message:
        parameters = ndarrays_to_parameters([self.vectors[context.node_id]])
        result = FitRes(Status(Code.OK, ""), parameters, WEIGHT, {})
        return Message(compat.fitres_to_recorddict(result, False), reply_to=message)


def main(clients: int, entries: int, shares: int, threshold: int) -> None:
    logging.getLogger("flwr").setLevel(logging.ERROR)
    TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1
    vectors = np.random.default_rng(0).uniform(-1, 1, (clients, entries))
    grid = MemoryGrid(dict(enumerate(vectors, start=2)))
    context = LegacyContext(context_of(1), strategy=FedAvg())
    for node in grid.vectors:
        context.client_manager.register(GridClientProxy(node, grid, 1))
    context.state[MAIN_CONFIGS_RECORD] = ConfigRecord({Key.CURRENT_ROUND: 1})
    blank = ndarrays_to_parameters([np.zeros(1)])
    context.state[MAIN_PARAMS_RECORD] = compat.parameters_to_arrayrecord(blank, True)

    start = time.process_time()
    SecAggPlusWorkflow(shares, threshold, max_weight=WEIGHT)(grid, context)
    seconds = time.process_time() - start
    (mean,) = context.state.array_records[MAIN_PARAMS_RECORD].to_numpy_ndarrays()
    np.testing.assert_allclose(mean, vectors.mean(axis=0), atol=1e-3)
    print(seconds)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
