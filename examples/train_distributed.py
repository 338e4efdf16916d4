"""Trains a small network with DistributedDataParallel, compiled by fusewright.

    torchrun --standalone --nproc-per-node 2 train_distributed.py --save weights.pt

Each process takes its share of every batch. Without torchrun, one process takes all of it.
"""

import argparse
import os

import torch
from torch import distributed, nn

BATCH = 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--backend", default="fusewright", help="that of torch.compile")
    parser.add_argument("--save", help="a file for the final weights")
    options = parser.parse_args()

    rank, processes = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))
    if options.device == "cuda":
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")))
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(32, 128), nn.LayerNorm(128), nn.GELU(), nn.Linear(128, 10))
    model: nn.Module = net.to(options.device)
    if processes > 1:
        distributed.init_process_group("nccl" if options.device == "cuda" else "gloo")
        model = nn.parallel.DistributedDataParallel(model)
    compiled = torch.compile(model, backend=options.backend)
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1, momentum=0.9)

    teacher = torch.randn(32, 10)
    for step in range(options.steps):
        x = torch.randn(BATCH, 32)[rank::processes]
        labels = (x @ teacher).argmax(1).to(options.device)
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(compiled(x.to(options.device)), labels)
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        if rank == 0 and step % 10 == 0:
            print(f"step {step}: loss {loss.item():.3f}")

    if rank == 0 and options.save:
        torch.save(net.state_dict(), options.save)
    if processes > 1:
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
