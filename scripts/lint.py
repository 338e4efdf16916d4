"""Runs clang-format, clang-tidy, ruff and mypy. Any warning fails.

clang-tidy is slow, so a pass is remembered under a hash of all that the file's result depends on.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
PASSES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fusewright-lint"
FOLDERS = ("bench", "examples", "include", "python", "scripts", "src", "tests", "tools")


def files(*patterns: str) -> list[str]:
    found = (
        path for folder in FOLDERS for name in patterns for path in (ROOT / folder).rglob(name)
    )
    return sorted(map(str, found))


def succeeds(*command: str) -> bool:
    return subprocess.run(command, cwd=ROOT, check=False).returncode == 0


def output_of(*command: str) -> str:
    return subprocess.run(command, cwd=BUILD, check=True, capture_output=True, text=True).stdout


@cache
def digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def fingerprint(entry: dict[str, str], version: str) -> str:
    """Covers the flags, the checks, and every header that the compiler read for this entry."""
    words = entry["command"].split()
    listing = output_of("ninja", "-t", "deps", words[words.index("-o") + 1])
    headers = [BUILD / line.strip() for line in listing.splitlines()[1:] if line.strip()]
    total = hashlib.sha256((version + entry["command"].replace(str(ROOT), "")).encode())
    for path in [
        Path(entry["file"]),
        ROOT / ".clang-tidy",
        *map(Path, files(".clang-tidy")),
        *headers,
    ]:
        total.update(digest(path))
    return total.hexdigest()


def tidy(source: str, entry: dict[str, str] | None, version: str) -> bool:
    """A file that this configuration does not build has no entry, and is skipped."""
    if entry is None:
        print(f"clang-tidy: skipped {source}, which this configuration does not build")
        return True
    record = PASSES / fingerprint(entry, version)
    if record.exists():
        return True
    command = ["clang-tidy-19", "--quiet", "-p", str(BUILD), source]
    result = subprocess.run(command, check=False, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
    else:
        record.touch()
    return result.returncode == 0


def tidy_all(jobs: int) -> bool:
    PASSES.mkdir(parents=True, exist_ok=True)
    entries = {
        entry["file"]: entry for entry in json.loads((BUILD / "compile_commands.json").read_text())
    }
    version = output_of("clang-tidy-19", "--version")
    with ThreadPoolExecutor(jobs) as pool:
        results = list(
            pool.map(lambda source: tidy(source, entries.get(source), version), files("*.cpp"))
        )
    print(f"clang-tidy: {sum(results)} of {len(results)} files are clean")
    return all(results)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--format", action="store_true", help="reformat the files, and check nothing"
    )
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    ruff = (sys.executable, "-m", "ruff")
    mypy = (
        sys.executable,
        "-m",
        "mypy",
    )
    if arguments.format:
        results = [
            succeeds("clang-format-19", "-i", *files("*.cpp", "*.h")),
            succeeds(*ruff, "format", *files("*.py")),
        ]
    else:
        results = [
            succeeds("clang-format-19", "--dry-run", "--Werror", *files("*.cpp", "*.h")),
            succeeds(*ruff, "format", "--check", *files("*.py")),
            succeeds(*ruff, "check", *files("*.py")),
            succeeds(*mypy, "-p", "fusewright"),
            succeeds(*mypy, "scripts", "bench", "examples", "python/generate_ops.py"),
            tidy_all(arguments.jobs),
        ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
