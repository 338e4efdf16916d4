"""Loads the extension. If a system library is missing, the error names its package."""

import contextlib
import ctypes
import importlib
import re

# Debian adds a library's version to the name of its package, after these.
_PACKAGES = {"libLLVM": "libllvm", "libOpenCL": "ocl-icd-libopencl", "libz3": "libz3-"}


def explained(error: ImportError) -> ImportError:
    missing = re.search(r"(lib[\w+-]+?)(?:-|\.so\.)(\d+)[\w.]*(?=: cannot open)", str(error))
    if not missing:
        return error
    name, version = missing.groups()
    package = _PACKAGES.get(name, name) + version
    return ImportError(
        f"fusewright needs the system library {missing[0]}, which was not found. "
        f"On Debian or Ubuntu, install it with: apt-get install {package}"
    )


# Numba opens the system's OpenMP by its file. Ours would be a second pool of threads beside that.
with contextlib.suppress(OSError):
    ctypes.CDLL("libgomp.so.1")

try:
    importlib.import_module("fusewright._core")
except ImportError as error:
    raise explained(error) from None
