import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import fedsec
from fedsec.federation import Clip
from fedsec.federation.clipping import _squared_norms

norms = st.floats(1e-6, 1e6)
clips = st.one_of(
    st.builds(Clip, l2=norms, l1=st.none() | norms, nonnegative=st.booleans()),
    st.builds(Clip, l1=norms, nonnegative=st.booleans()),
    st.builds(Clip, l2=st.floats(1, 50), l1=st.none() | st.floats(1, 50), step=st.just(1)),
)
shapes = array_shapes(min_dims=2, max_dims=2, max_side=12)


@settings(max_examples=400)
@given(clips, arrays(np.float64, shapes, elements=st.floats() | st.floats(-50, 50)))
def test_any_floats_give_integers_within_the_declared_norms(clip, vectors):
    grid = clip.grid(vectors.shape[1])
    for row in clip.apply(vectors).tolist():
        assert sum(x * x for x in row) <= grid.l2_squared
        assert sum(map(abs, row)) <= grid.l1
        assert max(map(abs, row)) <= grid.entry
        assert not clip.nonnegative or min(row) >= 0


@given(clips, arrays(np.float64, shapes, elements=st.floats()))
def test_each_row_is_clipped_as_it_would_be_alone(clip, vectors):
    alone = [clip.apply(row[None]).ravel().tolist() for row in vectors]
    assert clip.apply(vectors).tolist() == alone


@pytest.mark.parametrize("size", [0.1, 1, 10, 1e200, 1e307])
def test_direction_is_kept_and_only_long_vectors_shrink(size):
    clip = Clip(l2=2.5)
    clipped = clip.apply(size * np.array([[3.0, -4.0]]))[0] * clip.grid(2).step
    assert clipped == pytest.approx(min(size, 0.5) * np.array([3, -4]), abs=2e-6)


def test_whole_numbers_on_the_boundary_survive():
    assert Clip(l2=3**0.5, step=1).apply(np.ones((1, 3))).tolist() == [[1, 1, 1]]


@pytest.mark.parametrize("norm", [0, -1, float("nan"), float("inf"), None])
def test_a_meaningless_norm_is_refused(norm):
    with pytest.raises(fedsec.InvalidArgument):
        Clip(l2=norm)


@pytest.mark.parametrize("width", [2, 3, 8, 9, 40, 9001])
@pytest.mark.parametrize("order", "CF")
def test_not_even_the_last_bit_of_a_norm_depends_on_other_rows(width, order):
    batch = np.asarray(np.random.default_rng(width).random((30, width)), order=order)
    alone = [_squared_norms(batch[row : row + 1])[0] for row in range(30)]
    assert _squared_norms(batch).tolist() == alone
