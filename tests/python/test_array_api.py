"""Code that is written for the array API standard, against NumPy's namespace."""

import pickle

import fusewright as fw
import numpy as np
import pytest

PROGRAMS = [
    lambda xp, x: xp.acos(xp.tanh(x)) + xp.pow(xp.abs(x), xp.pi) + xp.atan2(x, x.mT),
    lambda xp, x: xp.bitwise_left_shift(xp.bitwise_invert(xp.astype(x * 9, xp.int32)), 2),
    lambda xp, x: xp.concat([x, xp.eye(4, k=1, dtype=x.dtype, device=x.device)], axis=1),
    lambda xp, x: xp.cumulative_sum(x, axis=-1, include_initial=True),
    lambda xp, x: xp.diff(x, axis=0, prepend=x[-1:], append=0.5),
    lambda xp, x: xp.reshape(xp.permute_dims(x, (1, 0)), (2, -1), copy=True),
    lambda xp, x: xp.var(x, axis=0, correction=1) * xp.linspace(0, 1, 4) + xp.arange(4),
    lambda xp, x: xp.clip(x, min=xp.finfo(x.dtype).eps) + xp.iinfo(xp.int8).max,
    lambda xp, x: xp.zeros(2, dtype=xp.result_type(x, xp.float32)) + xp.isdtype(x.dtype, "numeric"),
    lambda xp, x: xp.linalg.matrix_power(x, -3) + xp.linalg.matrix_power(x, 0),
    lambda xp, x: xp.linalg.matrix_norm(x, ord=1) - xp.linalg.matrix_norm(x, ord=-xp.inf),
    lambda xp, x: xp.linalg.cholesky(x @ x.mT, upper=True) * xp.linalg.slogdet(x).sign,
    lambda xp, x: xp.linalg.trace(x, offset=1) + xp.linalg.diagonal(x, offset=-1),
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_gives_numpys_result(program):
    def function(x):
        return program(x.__array_namespace__(), x)

    x = np.random.default_rng(0).normal(size=(4, 4))
    np.testing.assert_allclose(fw.jit(function)(x), function(x), rtol=1e-10, strict=True)


def test_sorting_downwards_is_stable():
    order = fw.jit(lambda x: x.__array_namespace__().argsort(x, descending=True))
    assert order(np.array([1, 3, 1, 3])).tolist() == [1, 3, 0, 2]


def test_a_shape_that_depends_on_data_is_refused_with_advice():
    with pytest.raises(fw.Error, match=r"test_array_api.py:\d+: .*use np.sort"):
        fw.jit(lambda x: x.__array_namespace__().unique_values(x))(np.ones(2))


def cube(x):
    return x**3


def test_transformed_functions_pickle():
    function = fw.jit(fw.vmap(fw.hessian(cube), out_axes=0))
    assert pickle.loads(pickle.dumps(function))(np.array([1.0, 2.0])).tolist() == [6, 12]
