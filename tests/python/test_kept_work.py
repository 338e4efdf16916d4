"""Work on a weight is kept between calls only while no other library can write that weight."""

import ctypes

import fusewright as fw
import numpy as np
import pytest
from fusewright._core import contents_of


def owned(array):
    return fw.jit(lambda x: x * 1)(array)


def product():
    weight, x = owned(np.ones((64, 64), "f2")), np.ones((8, 64), "f2")
    function = fw.jit(lambda x: x @ weight)
    return weight, lambda: function(x).numpy().flat[0] / 64


def conversion():
    weight, x = owned(np.ones((16, 16, 1), "f2")), np.ones((1, 16, 8), "f2")
    function = fw.jit(lambda x: fw.conv1d(x, weight))
    return weight, lambda: function(x).numpy().flat[0] / 16


def convolution():
    weight, x = owned(np.ones((16, 16, 3, 3), "f")), np.ones((1, 16, 8, 8), "f")
    function = fw.jit(lambda x, w: fw.conv2d(x, w))
    return weight, lambda: function(x, weight).numpy().flat[0] / 144


@pytest.mark.parametrize("make", [product, conversion, convolution])
@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack, fw.Tensor.numpy])
def test_a_write_through_an_export_is_seen(make, export):
    weight, run = make()
    assert run() == 1
    shared = export(weight)
    for value in (2, 3):
        shared[:] = value
        assert run() == value


@pytest.mark.skipif(
    not any("dnn" in name.lower() for name in fw.info().libraries), reason="needs oneDNN"
)
@pytest.mark.parametrize("make", [conversion, convolution])
def test_reading_keeps_the_work(make):
    weight, run = make()
    assert run() == 1
    assert weight == 1 and weight.tolist() and repr(weight)
    weight.__array__(copy=True)
    np.asarray(weight, "f8")
    # Only work that was kept can miss this write.
    view = contents_of(weight)
    ctypes.memset(view.ctypes.data, 0, view.nbytes)
    assert run() == 1


def test_an_export_is_no_write_for_a_pending_backward():
    x = owned(np.float32([1, 2]))
    y, backward = fw.jit(lambda x: fw.exp(x * x)).vjp(x)
    expected = 2 * np.asarray(x) * np.asarray(y)
    np.testing.assert_allclose(backward(np.ones(2, "f"))[0], expected, rtol=1e-6)
