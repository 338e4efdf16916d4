"""Interpolation, padding and pooling, against eager mode."""

import fusewright as fw
import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode


def check(function, x, compiled=None, **tolerance):
    compiled = compiled or torch.compile(function, backend="fusewright", options={"strict": True})
    x.requires_grad_()
    actual, expected = compiled(x), function(x)
    cotangent = torch.randn_like(expected)
    assert actual.stride() == expected.stride()
    for pair in (
        (actual, expected),
        [torch.autograd.grad(y, x, cotangent)[0] for y in (actual, expected)],
    ):
        assert_close(*pair, equal_nan=True, **tolerance)


def operations():
    return {op for kernel in fw.torch.report().kernels for op in kernel.ops}


def images(layout=torch.contiguous_format):
    return torch.randn(2, 3, 23, 70).contiguous(memory_format=layout)


@pytest.mark.parametrize(
    ("settings", "layout"),
    [
        ({"scale_factor": 2}, torch.contiguous_format),
        ({"scale_factor": (1.7, 0.31), "mode": "nearest-exact"}, torch.channels_last),
        ({"scale_factor": 2, "mode": "bilinear"}, torch.channels_last),
        ({"size": (5, 201), "mode": "bilinear", "align_corners": True}, torch.contiguous_format),
        ({"scale_factor": (2.3, 0.6), "mode": "bicubic"}, torch.contiguous_format),
        ({"size": (7, 11), "mode": "bicubic", "antialias": True}, torch.contiguous_format),
        ({"size": (30, 33), "mode": "area"}, torch.contiguous_format),
    ],
)
def test_interpolation_and_its_gradient_are_gathers(settings, layout):
    check(lambda x: functional.interpolate(x, **settings), images(layout))
    assert not fw.torch.report().library_calls
    assert operations() and "scatter_add" not in operations()


def test_a_long_signal_is_interpolated_as_in_eager_mode():
    # In f32, eager mode's own two directions round positions this large differently.
    x = torch.randn(1, 2, 16000, dtype=torch.float64)
    check(lambda x: functional.interpolate(x, 30011, mode="linear"), x)


def test_interpolation_compiles_once_for_any_batch_or_size():
    def function(x):
        return functional.interpolate(x.sin(), scale_factor=2, mode="bilinear")

    compiled = torch.compile(function, backend="fusewright", dynamic=True, options={"strict": True})
    check(function, torch.randn(2, 3, 9, 7), compiled)
    with torch.compiler.set_stance("fail_on_recompile"):
        check(function, torch.randn(4, 5, 6, 11), compiled)


@pytest.mark.parametrize("mode", ["reflect", "replicate", "circular"])
@pytest.mark.parametrize("widths", [(3, 0, 1, 2), (40, 69, 22, 22)])
def test_padding_and_its_gradient_are_slices(mode, widths):
    check(lambda x: functional.pad(x, widths, mode), images().double())
    assert not fw.torch.report().library_calls
    assert not operations() & {"gather", "scatter", "scatter_add"}


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_overlapping_max_pools_break_ties_as_in_eager_mode(layout):
    x = images(layout).round()
    x[x == 2] = torch.nan
    x[0, :, :4] = -torch.inf
    check(lambda x: functional.max_pool2d(x, (3, 4), 2, 1, (1, 2), ceil_mode=True), x)


@pytest.mark.parametrize("counts_padding", [True, False])
def test_overlapping_average_pools(counts_padding):
    check(lambda x: functional.avg_pool2d(x, (3, 5), (2, 3), 1, True, counts_padding), images())


@pytest.mark.parametrize(
    ("channels", "is_copied"), [((1, 6), True), ((3, 6), False), ((20, 50), True)]
)
def test_convolutions_change_layout_only_where_that_repays_the_copy(channels, is_copied):
    weight = torch.randn(channels[1], channels[0], 5, 5)
    x = torch.randn(2, channels[0], 12, 12)
    function = torch.compile(lambda x: torch.conv2d(x, weight).relu(), backend="fusewright")
    check(lambda x: torch.conv2d(x, weight).relu(), x, function, atol=1e-3, rtol=1e-4)
    loss, strides = function(x).sum(), []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args, kwargs=None):
            if operator is torch.ops.aten.convolution_backward.default:
                strides.append(args[0].stride(1))
            return operator(*args, **kwargs or {})

    with Watch():
        loss.backward()
    assert [stride == 1 for stride in strides] == [is_copied]


def test_an_empty_batch_is_interpolated():
    check(lambda x: functional.interpolate(x.sin(), scale_factor=2), torch.randn(0, 3, 4, 4))


@pytest.mark.parametrize(("stride", "padding"), [(1, 0), (1, 12), (2, 12)])
def test_a_long_moving_average_gathers_nothing(stride, padding):
    check(lambda x: functional.avg_pool1d(x.sin(), 25, stride, padding), torch.randn(2, 3, 99))
    assert "gather" not in operations()
