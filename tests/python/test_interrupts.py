"""Ctrl-C stops long work. A handler that raises at once stands in for the key."""

import signal

import fusewright as fw
import numpy as np
import pytest


class PressedError(BaseException):
    pass


@pytest.fixture
def press_soon():
    def handler(*_):
        raise PressedError

    earlier = signal.signal(signal.SIGVTALRM, handler)
    yield lambda: signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, earlier)


def test_a_compilation_stops_and_the_next_call_works(press_soon):
    steps = 2000
    lines = "".join(f"x = sin(x[::-1] * {i}.5) + cumsum(x)\n" for i in range(steps))
    program = fw.parse_graph(f"input x: f32[64]\n{lines}output x")
    before = fw.statistics().kernels_compiled
    press_soon()
    with pytest.raises(PressedError):
        program.run([np.zeros(64, np.float32)])
    assert fw.statistics().kernels_compiled - before < steps / 4
    assert float(fw.jit(lambda a: a + 1)(1.0)) == 2


ENDLESS = {
    "in a kernel": (lambda x: fw.while_loop(lambda y: y > 0, fw.sqrt, x), ()),
    "on all threads": (fw.vmap(lambda x: fw.while_loop(lambda y: y > 0, fw.sqrt, x)), (100_000,)),
    "around kernels": (lambda x: fw.while_loop(lambda y: fw.sum(y) > 0, fw.sort, x), (500,)),
    "counted": (lambda x: fw.fori_loop(0, (x > 0) * 2**52, lambda _, y: fw.sqrt(y), x), ()),
}


@pytest.mark.parametrize("reference", [False, True])
@pytest.mark.parametrize(("f", "shape"), ENDLESS.values(), ids=ENDLESS)
def test_an_endless_loop_stops_and_the_next_call_works(f, shape, reference, press_soon):
    f = fw.jit(f, reference=reference)
    f(np.zeros(shape))
    press_soon()
    with pytest.raises(PressedError):
        f(np.full(shape, 2.0))
    assert (np.asarray(f(np.full(shape, -2.0))) == -2).all()


def test_a_run_stops_before_its_last_kernel_and_then_runs_whole(press_soon):
    def many_kernels(x):
        for _ in range(200):
            x = fw.sort(-x)
        return x

    f = fw.jit(many_kernels)
    f(np.zeros(3, np.float32))
    f(np.zeros(4, np.float32))
    x = np.arange(2_000_000, dtype=np.float32)
    y = np.full_like(x, -1)
    press_soon()
    with pytest.raises(PressedError):
        f.into(y, x)
    assert (y == -1).all()
    assert np.asarray(f(x[:5])).tolist() == [0, 1, 2, 3, 4]
