"""The benchmark beside the peers runs. Its times are not judged here."""

import os
from pathlib import Path

from peers import engines, measure, report
from torch_workloads import WORKLOADS


def test_a_row_is_checked_timed_and_printed(monkeypatch):
    # Inductor takes long to compile, and is called just as our backend is.
    monkeypatch.setitem(measure.COMPILERS, engines.INDUCTOR, "aot_eager")
    library = Path(os.environ.get("BIN", "build/bin")).parent / "lib/libthreaded_copy.so"
    workload = WORKLOADS[0]
    times = measure.Bench("cpu", 1, library, with_xla=False).expression(workload, 0.01)
    assert set(times) == {engines.JIT, engines.EAGER, engines.FLOOR, *measure.COMPILERS}
    assert f"| {workload.name} |" in report.table({workload.name: times})
