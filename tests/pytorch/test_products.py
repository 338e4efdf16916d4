"""Products and attention through torch.compile, against eager mode in float64."""

import fusewright as fw
import pytest
import torch
from peers.products import SAMPLES
from torch.nn import functional
from torch.nn.attention import flex_attention as flex
from torch.testing import assert_close


def with_gradients(function, arguments):
    given = [x.detach().requires_grad_(x.is_floating_point()) for x in arguments]
    results = function(*given)
    results = results if isinstance(results, tuple) else (results,)
    loss = sum(x.nan_to_num(neginf=0).sin().sum() for x in results)
    return [*results, *torch.autograd.grad(loss, [x for x in given if x.requires_grad])]


def assert_fused_and_right(function, arguments, exact=None, **options):
    compiled = torch.compile(function, backend="fusewright", fullgraph=True, **options)
    actual = with_gradients(compiled, arguments)
    wide = [x.double() if x.is_floating_point() else x for x in arguments]
    for got, wanted in zip(actual, with_gradients(exact or function, wide), strict=True):
        scale = float(wanted.detach().nan_to_num(neginf=0).abs().max())
        assert_close(got.double(), wanted, rtol=1e-4, atol=1e-4 * scale)
    assert not fw.torch.report().library_calls


@pytest.mark.parametrize("name", SAMPLES)
def test_a_chain_through_products(name):
    sample = SAMPLES[name]
    arguments = sample.arguments(min(sample.rows // 5, 3000))
    assert_fused_and_right(sample.workload().function, arguments)
    assert not fw.torch.report().fallbacks


def with_added_mask():
    mask = torch.full([512, 512], -torch.inf).triu(1)
    return lambda q, k, v: (q @ k.mT / 8 + mask).softmax(-1) @ v


def with_block_mask():
    blocks = flex.create_block_mask(MASKS["causal"], None, None, 512, 512, device="cpu")
    return lambda q, k, v: flex.flex_attention(q, k, v, block_mask=blocks)


@pytest.mark.parametrize(
    "make",
    [lambda: SAMPLES["causal_attention"].workload().function, with_added_mask, with_block_mask],
)
def test_attention_saves_nothing_as_large_as_its_scores(make):
    arguments = [torch.randn(1, 8, 512, 64, requires_grad=True) for _ in range(3)]
    function = make()
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x.numel()) or x, id):
        torch.compile(function, backend="fusewright")(*arguments)
    assert 0 < max(saved) < 8 * 512 * 512


def hiding_a_row():
    mask = torch.rand(2, 1, 300, 300) > 0.5
    mask[0, 0, 7] = False
    return mask


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("key_heads", "options"),
    [
        (4, dict),
        (4, lambda: {"is_causal": True, "scale": 0.3}),
        (2, lambda: {"is_causal": True, "enable_gqa": True}),
        (4, lambda: {"attn_mask": hiding_a_row()}),
    ],
)
def test_scaled_dot_product_attention(key_heads, options, dynamic):
    settings = options()
    arguments = [
        torch.randn(2, 300, heads, 16).transpose(1, 2) for heads in (4, key_heads, key_heads)
    ]
    for x in arguments:
        torch._dynamo.mark_static(x, 1)
    assert_fused_and_right(
        lambda q, k, v: functional.scaled_dot_product_attention(q, k, v, **settings),
        arguments,
        dynamic=dynamic,
    )


def test_addmm_ignores_its_first_operand_where_beta_is_zero():
    a = torch.randn(40, 40)
    compiled = torch.compile(
        lambda x, a: torch.addmm(x, a, a, beta=0, alpha=2), backend="fusewright"
    )
    assert_close(compiled(torch.full([40], torch.nan), a), 2 * a @ a, rtol=1e-4, atol=1e-4)


LENGTH = 384
POSITIONS = torch.arange(LENGTH)
DOCUMENTS = POSITIONS // 100
MASKS = {
    "causal": lambda b, h, q, k: q >= k,
    "earlier": lambda b, h, q, k: q > k + b,
    "documents": lambda b, h, q, k: DOCUMENTS[q] == DOCUMENTS[k],
}


def written_out(q, k, v, bias, is_kept):
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = (q @ k.mT / 4 + bias).masked_fill(~is_kept, -torch.inf)
    sees = is_kept.any(-1, keepdim=True)
    finite = scores.where(sees, 0)
    return finite.softmax(-1) @ v * sees, finite.logsumexp(-1).where(sees[..., 0], -torch.inf)


@pytest.mark.parametrize("name", MASKS)
def test_flex_attention_and_its_gradients(name):
    blocks = flex.create_block_mask(MASKS[name], 2, None, LENGTH, LENGTH, device="cpu")
    is_kept = flex.create_mask(MASKS[name], 2, 1, LENGTH, LENGTH, device="cpu")

    def attend(q, k, v, slopes):
        def with_slope(score, b, h, i, j):
            return score + slopes[h] * (j - i)

        result, more = flex.flex_attention(
            q, k, v, with_slope, blocks, enable_gqa=True, return_aux=flex.AuxRequest(lse=True)
        )
        return result, more.lse

    def exact(q, k, v, slopes):
        bias = slopes[:, None, None] * (POSITIONS - POSITIONS[:, None])
        return written_out(q, k, v, bias, is_kept)

    arguments = [torch.randn(2, heads, LENGTH, 16) for heads in (4, 2, 2)]
    assert_fused_and_right(attend, [*arguments, torch.rand(4) / 20], exact)


def test_flex_attention_honours_blocks_that_are_listed_by_hand():
    counts, indices = (
        torch.ones(1, 1, 3, dtype=torch.int32),
        torch.tensor([[[[2, 0, 1], [0, 1, 2], [1, 0, 2]]]]).int(),
    )
    blocks = flex.BlockMask.from_kv_blocks(counts, indices)
    is_kept = (POSITIONS[:, None] // 128 + 2) % 3 == POSITIONS // 128
    assert_fused_and_right(
        lambda q, k, v: flex.flex_attention(q, k, v, block_mask=blocks),
        list(torch.randn(3, 1, 2, LENGTH, 16)),
        lambda q, k, v: written_out(q, k, v, 0, is_kept)[0],
    )


def test_other_backends_still_refuse_flex_gradients_on_the_cpu():
    x = torch.randn(1, 1, 128, 16, requires_grad=True)
    for function in (flex.flex_attention, torch.compile(flex.flex_attention, backend="aot_eager")):
        with pytest.raises(NotImplementedError, match="backward on CPU"):
            function(x, x, x)
