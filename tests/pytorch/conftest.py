import fusewright.torch
import pytest
import torch


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.manual_seed(0)
    torch.compiler.reset()
    fusewright.torch.report(clear=True)
