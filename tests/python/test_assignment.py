"""Item assignment with computed indices does what NumPy does, or raises an error."""

import fusewright as fw
import numpy as np
import pytest

X = np.random.default_rng(0).normal(size=(3, 4, 5))


@pytest.mark.parametrize(
    "index",
    [
        lambda y: (slice(None), y[0, :, 0] > 0),
        lambda y: (y[:, 0, 0] > 0, 1, slice(2, None)),
        lambda y: (..., y[0] > 0),
        lambda y: (None, 2, y[0, :, 0] > 0, ...),
        lambda y: np.argmax(y[:, 0, 0]),
    ],
)
def test_an_assignment_changes_what_numpys_does(index):
    def function(x):
        y = x.copy()
        y[index(x)] = 7
        y[np.argmin(x[:, 0, 0])] += 1
        return y

    np.testing.assert_array_equal(fw.jit(function)(X), function(X))


def write_through_a_row(y, i):
    y[i][1] = 9


def swap_rows(y, i):
    y[i], y[0] = y[0], y[i]


def overflow(y, i):
    y.astype(np.uint8)[i] = 300


@pytest.mark.parametrize(
    ("change", "message"),
    [(write_through_a_row, "a view cannot"), (swap_rows, "has changed"), (overflow, "not fit")],
)
def test_what_would_differ_from_numpy_is_an_error(change, message):
    with pytest.raises(fw.Error, match=message):
        fw.jit(lambda x: change(x.copy(), np.argmax(x[:, 0, 0])))(X)
