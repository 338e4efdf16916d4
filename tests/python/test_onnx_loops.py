"""If, Loop and Scan beyond ONNX's node tests, against its reference evaluator."""

import fusewright as fw
import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

POSITIVE_ROWS_THEN_DOUBLING = """
g (float[T, 3] x) => (float[3] y, float[T, 3] seen) <bool yes = {1}, float[3] zeros = {0, 0, 0},
    float zero = {0}, float one = {1}, float limit = {100}, int64 first = {0}> {
  shape = Shape(x)
  steps = Gather(shape, first)
  total, seen = Loop(steps, yes, zeros) <body = b (int64 i, bool on, float[3] t) => (go, next, t) {
    row = Gather(x, i)
    all = ReduceSum<keepdims = 0>(row)
    positive = Greater(all, zero)
    next = If(positive) <
      then_branch = p () => (u) { s = Add(t, row)  u = Tanh(s) },
      else_branch = q () => (v) { v = Identity(t) }>
    go = Identity(on)
  }>
  y = Loop("", yes, total) <body = c (int64 j, bool on2, float[3] z) => (go2, more) {
    size = Abs(z)
    more = Sum(size, size, one)
    most = ReduceMax<keepdims = 0>(more)
    go2 = Less(most, limit)
  }>
}"""

GROWING = """
g (float[N] x) => (float[M] y) <bool yes = {1}, int64 steps = {3}> {
  y = Loop(steps, yes, x) <body = b (int64 i, bool on, float[K] t) => (go, next) {
    next = Concat<axis = 0>(t, t)
    go = Identity(on)
  }>
}"""


def model_of(text):
    return onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + text)


def test_nested_control_flow_takes_any_length_and_is_saved(tmp_path):
    model = model_of(POSITIVE_ROWS_THEN_DOUBLING)
    onnx.save(model, tmp_path / "model.onnx")
    fw.load(tmp_path / "model.onnx").save(tmp_path / "saved.safetensors")
    program = fw.load(tmp_path / "saved.safetensors")
    for steps in (4, 9, 5000):
        x = np.random.default_rng(steps).normal(size=(steps, 3)).astype("f")
        last, seen = program.run([x])
        wanted_last, wanted_seen = ReferenceEvaluator(model).run(None, {"x": x})
        np.testing.assert_allclose(last, wanted_last, 1e-5)
        np.testing.assert_allclose(seen, wanted_seen.reshape(steps, 3), 1e-4, 1e-5)


def test_a_loop_whose_shapes_change_is_unrolled():
    (y,) = fw.onnx_backend.run_model(model_of(GROWING), [np.float32([1, 2])])
    assert y.tolist() == [1, 2] * 8


def test_a_mistake_in_a_body_names_its_node():
    with pytest.raises(fw.Error, match=r"Loop.*Concat.*axis"):
        fw.onnx_backend.run_model(model_of(GROWING.replace("= 0>", "= 5>")), [np.float32([1])])
