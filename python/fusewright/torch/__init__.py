"""The backend of `torch.compile(model, backend="fusewright")`."""

from fusewright.torch._backend import backend
from fusewright.torch._report import Fallback, Report, report

__all__ = ["Fallback", "Report", "backend", "report"]
