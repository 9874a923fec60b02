import math
import typing

import numpy as np
import pytest
from msgspec.structs import replace

import fedsec
from fedsec import codec
from fedsec.data import Table
from fedsec.errors import InvalidArgument
from fedsec.federation import Array
from fedsec.federation.registry import decode_query, encode_query
from fedsec.protocols import boosting
from fedsec.protocols.analytics.axes import Axis
from fedsec.protocols.analytics.scoring import EncodedScorer, decode_scorer, encode_scorer
from fedsec.protocols.boosting.ensemble import UNIT, Shapes, logistic
from fedsec.protocols.boosting.queries import Histograms, LeafSums, Statistic, bound, contribution
from tests.protocols.boosting.support import SCHEMA, federation, people

FRAME = people(600)


@pytest.fixture(scope="module")
def run():
    """A model, and every query that trained it."""
    fed, queries = federation(FRAME), []
    fed.server.watchers.append(lambda header: queries.append(decode_query(header.parts[0].query)))
    return boosting.train(fed, label="y", epsilon=30), queries


def test_a_cache_never_changes_an_answer(run):
    model, queries = run
    warm = Table.from_frame(FRAME, SCHEMA)
    assert model.trees > 0
    for query in [*queries, *queries[::-3], *queries[::4]]:
        assert np.array_equal(query.evaluate(warm), query.evaluate(warm.take(slice(None))))


def test_a_cache_notices_a_change_in_any_one_field(run):
    model = run[0].scorer.ensemble
    income, age, town, junk = model.features
    shift = tuple(cut + 5 for cut in age.axis.cuts)
    moved = replace(age, axis=Axis("age", shift))
    reranked = replace(town, ranks=Array.of(town.ranks.numpy()[::-1]))
    tree = Shapes.of(np.array([[2]]), np.array([[2.0]]))
    first = Histograms(model, "y", "newton", tree, (age.axis,))
    variants = [
        replace(first, model=replace(model, features=features))
        for features in [(income, moved, town, junk), (income, age, reranked, junk)]
    ]
    variants += [
        replace(first, axes=(moved.axis,)),
        replace(first, shapes=replace(tree, thresholds=Array.of([[3.0]]))),
        replace(first, shapes=shapes(1, 1, feature=1)),
        replace(first, model=replace(model, leaves=Array.of(-model.leaves.numpy()))),
    ]
    for variant in variants:
        # Trees in the model are routed first, which would hide a stale route of the query's own.
        for trees in ({}, {"shapes": shapes(0, 0), "leaves": Array.of(np.zeros((0, 1, 1), "<i4"))}):
            before, after = (replace(q, model=replace(q.model, **trees)) for q in (first, variant))
            warm = Table.from_frame(FRAME, SCHEMA)
            before.evaluate(warm)
            assert np.array_equal(after.evaluate(warm), after.evaluate(warm.take(slice(None))))


@pytest.mark.parametrize("statistic", ["newton", "full-l1", "full-l2"])
@pytest.mark.parametrize("width", [1, 3, 40])
def test_not_even_the_last_bit_of_a_value_depends_on_other_rows(statistic, width):
    rng = np.random.default_rng(0)
    margins = rng.normal(scale=3, size=(100, width))
    y = rng.integers(max(width, 2), size=(100, 1)) == np.arange(width)
    alone = [contribution(statistic, logistic(margins[[i]]), y[[i]]) for i in range(100)]
    assert np.array_equal(contribution(statistic, logistic(margins), y), np.vstack(alone))


def test_a_model_with_an_extra_field_is_refused(run):
    encoded = encode_query(LeafSums(run[0].scorer.ensemble, "y", "newton", shapes(1, 1)))
    plain = codec.decode(encoded.body, typing.Any)
    plain["model"].append("extra")
    with pytest.raises(InvalidArgument, match="at most length 4"):
        decode_query(replace(encoded, body=codec.encode(plain)))


def test_margins_match_a_walk_of_each_row(run):
    ensemble, table = run[0].scorer.ensemble, Table.from_frame(FRAME[:40], SCHEMA)
    trees = ensemble.shapes.features, ensemble.shapes.thresholds, ensemble.leaves
    for row, margin in enumerate(ensemble.margins(table)):
        total, keys = int(ensemble.intercept.numpy()[0]), []
        for feature in ensemble.features:
            value, cuts = table[feature.axis.column][row], feature.axis.cuts
            if feature.ranks.data:
                cell, key = value, feature.ranks.numpy()[value]
            elif math.isnan(value):
                cell, key = -1, -math.inf
            else:
                cell, key = sum(value >= cut for cut in cuts), value
            total += int(feature.effect.numpy()[cell, 0])
            keys.append(key)
        for features, thresholds, leaves in zip(*(part.numpy() for part in trees), strict=True):
            node = 0
            while node < len(features):
                node = 2 * node + (2 if keys[features[node]] >= thresholds[node] else 1)
            total += int(leaves[node - len(features), 0])
        assert margin[0] == total * UNIT


@pytest.mark.parametrize("statistic", typing.get_args(Statistic))
@pytest.mark.parametrize("width", [1, 3, 10])
def test_no_honest_value_is_clipped(statistic, width):
    rng = np.random.default_rng(0)
    p = logistic(rng.normal(size=(2000, width)) * rng.choice([0.1, 3, 500], (2000, 1)))
    y = rng.integers(max(width, 2), size=(2000, 1)) == np.arange(width)
    values, (length, clip) = contribution(statistic, p, y), bound(statistic, width)
    assert np.abs(clip.apply(values) * clip.grid(length).step - values).max() < 1e-5


@pytest.mark.parametrize("statistic", ["full-l1", "full-l2"])
def test_full_statistics_fill_the_bound_and_have_no_bias(statistic):
    p = np.tile([0.7, 0.25, 0.05], (3, 1))
    values = contribution(statistic, p, np.eye(3, dtype=bool))
    assert p[0] @ values[:, :3] == pytest.approx(np.zeros(3))
    assert np.linalg.norm(values, ord=int(statistic[-1]), axis=1).max() == pytest.approx(1)


def shapes(trees, nodes, feature=0):
    return Shapes.of(np.full((trees, nodes), feature), np.zeros((trees, nodes)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"intercept": Array.of([1e300])}, "intercepts"),
        ({"features": ()}, "distinct features"),
        ({"leaves": Array.of(np.zeros((1, 2, 1), np.int32))}, "leaves"),
        ({"shapes": shapes(1, 2)}, "complete"),
        ({"shapes": shapes(1, 1, feature=4)}, "does not have"),
        ({"shapes": shapes(10_001, 0)}, "limit"),
        ({"shapes": shapes(1, 2047)}, "limit"),
    ],
)
def test_a_malformed_model_is_refused_before_it_runs(run, change, message):
    query = LeafSums(replace(run[0].scorer.ensemble, **change), "y", "newton", shapes(1, 1))
    fed = federation(FRAME)
    with pytest.raises(InvalidArgument, match=message):
        fed.sum(query, epsilon=1)
    assert fed.ledger.epsilon == 0


def test_effects_must_cover_their_axis(run):
    ensemble = run[0].scorer.ensemble
    features = (replace(ensemble.features[0], axis=Axis("income")), *ensemble.features[1:])
    with pytest.raises(InvalidArgument, match="effects"):
        replace(ensemble, features=features).check(SCHEMA, 2)


def test_a_model_travels_as_a_scorer(run):
    model, encoded = run[0], encode_scorer(run[0])
    scorer = decode_scorer(encoded)
    scorer.check(SCHEMA)
    table = Table.from_frame(FRAME, SCHEMA)
    assert np.array_equal(scorer.probabilities(table), model.predict_proba(FRAME))

    reordered = fedsec.Categorical(["c", "$b$", "a", "unused"], nullable=True)
    with pytest.raises(InvalidArgument, match="'town'"):
        scorer.check(fedsec.Schema({**SCHEMA.columns, "town": reordered}))
    thresholds = model.scorer.ensemble.shapes.thresholds.data
    not_finite = encoded.body.replace(thresholds, np.float64("nan").tobytes() + thresholds[8:])
    with pytest.raises(InvalidArgument, match="NaN"):
        decode_scorer(replace(encoded, body=not_finite))
    with pytest.raises(InvalidArgument, match="not installed"):
        decode_scorer(EncodedScorer("me.model", 1, b""))
    with pytest.raises(InvalidArgument, match="cannot be sent"):
        encode_scorer(object())
