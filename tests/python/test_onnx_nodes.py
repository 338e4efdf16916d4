"""The node tests of the installed onnx package, through `fusewright.onnx_backend`."""

import random
import re
import warnings

import fusewright as fw
import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests

OUT_OF_SCOPE = re.compile(
    r".*(Sequence|Optional|String|Regex|Random|Window).*"
    r"|Pack|Unpack|DequantizePacked"
    r"|Bernoulli|Multinomial|DFT|STFT|MelWeightMatrix|NonZero|Unique|Compress"
    r"|NonMaxSuppression|AffineGrid|BitCast|BitShift|Col2Im|DeformConv|Det|GridSample|ImageDecoder"
    r"|MaxUnpool|RoiAlign|TensorScatter|TfIdfVectorizer"
)
OUR_DTYPES = {
    getattr(onnx.TensorProto, name)
    for name in "BOOL UINT8 INT8 INT16 INT32 INT64 FLOAT16 BFLOAT16 FLOAT DOUBLE".split()
}
KNOWN_FAILURES = {
    r"pack_(ternary|3bit|rows_5bit|empty|empty_rows)_expanded": "the expansion computes in uint32",
    r"logsoftmax_small_log_probability_.*_expanded(_ver18)?": (
        "the expansion takes the log of 1 + x, which rounds to 1, and the test expects x"
    ),
    r"attention_4d_causal_fp16_expanded": "two of 192 f16 results are off by two last places",
    r"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "the test counts what ceil_mode adds as padding, and PyTorch and ONNX Runtime do not"
    ),
}


def is_in_scope(case):
    graph = case.model.graph
    dtypes = {value.type.tensor_type.elem_type for value in [*graph.input, *graph.output]}
    drops_at_random = "training_dropout" in case.name and "zero_ratio" not in case.name
    return (
        dtypes <= OUR_DTYPES
        and not drops_at_random
        and not any(node.domain or OUT_OF_SCOPE.fullmatch(node.op_type) for node in graph.node)
        and max(opset.version for opset in case.model.opset_import) >= 7
    )


with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    CASES = list(filter(is_in_scope, load_model_tests(kind="node")))


def to_array(given):
    return (
        onnx.numpy_helper.to_array(given)
        if isinstance(given, onnx.TensorProto)
        else np.asarray(given)
    )


def assert_results_match(results, case, expected):
    """With the tolerances of ONNX's own runner."""
    for got, wanted in zip(results, map(to_array, expected), strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.name == "bfloat16":
            np.testing.assert_allclose(
                got.astype("f"), wanted.astype("f"), max(case.rtol, 2**-6), case.atol
            )
        else:
            np.testing.assert_allclose(got, wanted, case.rtol, case.atol)


def check(case, device):
    prepared = fw.onnx_backend.prepare(case.model, device)
    for inputs, expected in case.data_sets:
        assert_results_match(prepared.run(list(map(to_array, inputs))), case, expected)


def marked(case):
    reasons = [
        reason for name, reason in KNOWN_FAILURES.items() if re.fullmatch(name, case.name[5:])
    ]
    return pytest.param(
        case, id=case.name[5:], marks=[pytest.mark.xfail(reason=r, strict=True) for r in reasons]
    )


@pytest.mark.parametrize("case", list(map(marked, CASES)))
def test_on_the_cpu(case):
    check(case, "CPU")


PASSING = [case for case in CASES if not marked(case).marks]


def test_at_least_98_percent_are_expected_to_pass():
    assert len(PASSING) >= 0.98 * len(CASES) > 1200


@pytest.mark.parametrize(
    "case", random.Random(0).sample(PASSING, 120), ids=lambda case: case.name[5:]
)
@pytest.mark.parametrize("device", map(str, fw.info().devices[1:2]))
def test_a_seeded_sample_on_cuda(case, device):
    check(case, device)


@pytest.mark.parametrize(
    "case", random.Random(1).sample(PASSING, 300), ids=lambda case: case.name[5:]
)
def test_a_seeded_sample_is_the_same_once_saved(case, tmp_path):
    inputs, expected = case.data_sets[0]
    prepared = fw.onnx_backend.prepare(case.model)
    try:
        prepared.program.save(tmp_path / "saved.safetensors")
    except fw.Error as error:
        assert "its elements must be known" in str(error)
        return
    prepared.program = fw.load(tmp_path / "saved.safetensors").with_options(reference=True)
    assert_results_match(prepared.run(list(map(to_array, inputs))), case, expected)
