"""Runs clang-format, clang-tidy, ruff and mypy. Any warning fails.

clang-tidy is slow, so it reads each folder as the one unit that the build makes of it, and a pass
is remembered under a hash of all that the result depends on.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
PASSES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fusewright-lint"
FOLDERS = ("bench", "cmake", "examples", "include", "python", "scripts", "src", "tests", "tools")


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


def flags_of(entry: dict[str, str]) -> tuple[list[str], str]:
    """The compiler's flags, and the object file."""
    words = shlex.split(entry["command"])
    return words[1 : words.index("-o")], words[words.index("-o") + 1]


def sources_in(unit: str) -> list[str]:
    return re.findall(r'#include "(.*\.cpp)"', Path(unit).read_text()) or [unit]


def fingerprint(source: str, entry: dict[str, str], version: str) -> str:
    """Covers the flags, the checks, and every file that the compiler read for this entry."""
    flags, output = flags_of(entry)
    listing = output_of("ninja", "-t", "deps", output)
    read = [BUILD / line.strip() for line in listing.splitlines()[1:] if line.strip()]
    total = hashlib.sha256(" ".join([version, source, *flags]).replace(str(ROOT), "").encode())
    for path in [ROOT / ".clang-tidy", *read]:
        total.update(digest(path))
    return total.hexdigest()


def tidy(source: str, entry: dict[str, str], version: str) -> bool:
    record = PASSES / fingerprint(source, entry, version)
    if record.exists():
        return True
    is_batch = sources_in(source) != [source]
    left_out = ["--checks=-bugprone-suspicious-include"] if is_batch else []
    command = ["clang-tidy-19", "--quiet", *left_out, source, "--", *flags_of(entry)[0]]
    result = subprocess.run(command, cwd=BUILD, check=False, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
    else:
        record.touch()
    return result.returncode == 0


def tidy_all(jobs: int, each_file: bool) -> bool:
    PASSES.mkdir(parents=True, exist_ok=True)
    unseen = set(files("*.cpp"))
    units: dict[str, dict[str, str]] = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        own = unseen.intersection(sources_in(entry["file"]))
        unseen -= own
        if own:
            units |= dict.fromkeys(own if each_file else [entry["file"]], entry)
    for source in sorted(unseen):
        print(f"clang-tidy: skipped {source}, which this configuration does not build")
    version = output_of("clang-tidy-19", "--version")
    with ThreadPoolExecutor(jobs) as pool:
        results = list(pool.map(lambda source: tidy(source, units[source], version), units))
    print(f"clang-tidy: {sum(results)} of {len(results)} units are clean")
    return all(results)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--format", action="store_true", help="reformat the files, and check nothing"
    )
    parser.add_argument(
        "--each-file",
        action="store_true",
        help="give clang-tidy one file at a time, as a few checks need",
    )
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    ruff = (sys.executable, "-m", "ruff")
    mypy = (sys.executable, "-m", "mypy")
    if arguments.format:
        results = [
            succeeds("clang-format-19", "-i", *files("*.cpp", "*.h")),
            succeeds(*ruff, "format", *files("*.py")),
        ]
    else:
        checks = [
            ("clang-format-19", "--dry-run", "--Werror", *files("*.cpp", "*.h")),
            (*ruff, "format", "--check", *files("*.py")),
            (*ruff, "check", *files("*.py")),
            (*mypy, "-p", "fusewright"),
            (*mypy, "scripts", "bench", "examples", "python/generate_ops.py"),
        ]
        # These use one core, so clang-tidy runs beside them.
        with ThreadPoolExecutor(1) as pool:
            others = pool.map(lambda command: succeeds(*command), checks)
            results = [tidy_all(arguments.jobs, arguments.each_file), *others]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
