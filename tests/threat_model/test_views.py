"""Equal totals from different rows give views that a statistical test cannot tell apart."""

import logging

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

import fedsec
from fedsec import audit
from tests.threat_model import small

THREATS = [
    fedsec.Threat(),
    fedsec.Threat(dropouts=1),
    fedsec.Threat(dropouts=1, server="curious"),
]
POOLED = pd.concat(small.TABLES, ignore_index=True)
LOPSIDED = [POOLED, *[POOLED[:0]] * 3]


@pytest.mark.parametrize("threat", THREATS)
def test_the_same_totals_give_the_same_view(threat):
    spread, lopsided = (small.observe(tables=t, threat=threat) for t in (small.TABLES, LOPSIDED))
    assert spread.federation.transcript.releases == lopsided.federation.transcript.releases
    spread.check_independence(LOPSIDED)
    spread.check_masks()
    spread.check_charges()


def test_no_statistical_test_tells_apart_views_of_the_same_totals():
    def first_entries(tables, seeds):
        """Across runs with fresh keys: the first party's count of one group, bare and masked."""
        runs = [
            small.observe(lambda fed: fed.sum(small.COUNTS, epsilon=5), tables, seed=seed)
            for seed in seeds
        ]
        return np.array([[run._uploads[0].plain[0], run._uploads[0].masked[0]] for run in runs])

    tables = [
        [fedsec.data.Table.from_frame(frame, small.SCHEMA) for frame in frames]
        for frames in (small.TABLES, LOPSIDED)
    ]
    spread, lopsided = first_entries(tables[0], range(40)), first_entries(tables[1], range(40, 80))
    bare, masked = ks_2samp(spread.astype(float), lopsided.astype(float)).pvalue
    assert bare < 1e-9 and masked > 0.001


@fedsec.row_query("threat.quoting", version=1)
def quoting(row):
    if row["score"] == small.CANARY:
        raise ValueError(f"cannot handle {row}")
    return [1]


@fedsec.table_query("threat.logging", version=1)
def logging_rows(frame):
    logging.getLogger("fedsec.mine").debug("scores: %s", frame["score"].tolist())
    return [1]


def marked():
    tables = small.frames(5, 5, 5)
    tables[1].loc[2, "score"] = small.CANARY
    return tables


def test_an_error_that_quotes_a_row_goes_nowhere():
    query = quoting().clipped(norm=1, length=1)
    observation = small.observe(lambda fed: fed.sum(query, epsilon=1), marked())
    observation.check_canary(small.CANARY)
    observation.check_independence(small.frames(0, 1, 9))


def test_a_canary_in_a_log_line_or_a_label_is_found():
    query = logging_rows().clipped(norm=1, length=1)
    with pytest.raises(audit.Leak, match="log line"):
        small.observe(lambda fed: fed.sum(query, epsilon=1), marked()).check_canary(small.CANARY)

    def peeking(fed):
        with fed.plan(epsilon=1, label=str(marked()[1]["score"][2])) as plan:
            plan.sum(small.COUNTS, share=1)

    with pytest.raises(audit.Leak, match="a message"):
        small.observe(peeking, marked()).check_canary(small.CANARY)
