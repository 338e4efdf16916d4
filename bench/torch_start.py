"""Times all-MiniLM-L6-v2's first compiled call in new processes, once the disk caches are warm."""

import os
import statistics
import subprocess
import sys
import tempfile

ROUNDS = 3
BACKENDS = ("fusewright", "inductor")
FIRST_CALL = """
import sys, time, torch, transformers
model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").eval()
tokens = torch.randint(1000, 20000, (8, 128))
start = time.perf_counter()
with torch.no_grad():
    torch.compile(model, backend=sys.argv[1])(tokens, torch.ones_like(tokens))
print(time.perf_counter() - start)
"""


def first_call(backend: str, folder: str) -> float:
    caches = ("TORCHINDUCTOR_CACHE_DIR", "FUSEWRIGHT_CACHE_DIR")
    command = [sys.executable, "-c", FIRST_CALL, backend]
    return float(subprocess.check_output(command, env=os.environ | dict.fromkeys(caches, folder)))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rounds = [[first_call(backend, folder) for backend in BACKENDS] for _ in range(1 + ROUNDS)]
    for backend, (cold, *warm) in zip(BACKENDS, zip(*rounds, strict=True), strict=True):
        print(f"{backend:<12}{cold:>6.1f} s cold{statistics.median(warm):>6.1f} s warm")


if __name__ == "__main__":
    main()
