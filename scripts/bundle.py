"""Makes the wheel or the C++ archive that needs only glibc and libstdc++.

LLVM is linked in. Debian packages most of the other libraries only as shared ones, so those are
copied beside ours, under new names and with a prefix on every symbol. They can then neither serve
nor be served by another copy in the process.
"""

import argparse
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).parents[1]
TOOLS = Path(sys.executable).parent
PREFIX = "fusewright_"
SYSTEM = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so")
# It keeps its name, so that the loader gives us and PyTorch one copy, and so one pool of threads.
OPENMP = "libgomp.so.1"
# Those whose code is compiled in.
PACKAGES_INSIDE = "libcli11-dev libeigen3-dev libonnx-dev libxxhash-dev nlohmann-json3-dev"


def run(*command: str | Path) -> None:
    search = f"{TOOLS}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(command, check=True, cwd=ROOT, env=os.environ | {"PATH": search})


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def needed_by(binary: Path) -> dict[str, Path]:
    found = re.findall(r"(\S+) => (/\S+)", output_of("ldd", binary))
    return {name: Path(path).resolve() for name, path in found}


def symbols_of(library: Path) -> set[str]:
    lines = output_of("nm", "--dynamic", "--defined-only", library).splitlines()
    return {name.partition("@")[0] for _, kind, name in map(str.split, lines) if kind != "A"}


def is_binary(path: Path) -> bool:
    return path.is_file() and not path.is_symlink() and path.read_bytes().startswith(b"\x7fELF")


def copy_libraries(tree: Path) -> list[Path]:
    """Returns the originals."""
    ours = list(filter(is_binary, tree.rglob("*")))
    library = next(path for path in ours if path.name.startswith("libfusewright.so"))
    needed = needed_by(library)
    copied = {name: path for name, path in needed.items() if not SYSTEM.match(name)}
    new_names = {x: x if x == OPENMP else x.replace("lib", f"lib{PREFIX}", 1) for x in copied}
    private = {x for name, path in copied.items() if name != OPENMP for x in symbols_of(path)}
    private -= {x for name in needed.keys() - copied.keys() for x in symbols_of(needed[name])}

    folder = library.parent / "fusewright"
    folder.mkdir()
    for name, path in copied.items():
        ours.append(Path(shutil.copy(path, folder / new_names[name])))
        run("patchelf", "--set-soname", new_names[name], ours[-1])
    replacements = [x for pair in new_names.items() for x in ("--replace-needed", *pair)]
    with tempfile.NamedTemporaryFile("w") as renamed:
        print(*(f"{name} {PREFIX}{name}" for name in private), sep="\n", file=renamed, flush=True)
        for binary in ours:
            search = [os.path.relpath(x, binary.parent) for x in (library.parent, folder)]
            run("patchelf", "--rename-dynamic-symbols", renamed.name, binary)
            run("patchelf", *replacements, binary)
            run("patchelf", "--set-rpath", ":".join(f"$ORIGIN/{x}" for x in search), binary)
    return list(copied.values())


def package_of(path: Path) -> str:
    return output_of("dpkg-query", "--search", f"*/{path.parent.name}/{path.name}").split(":")[0]


def copy_licences(folder: Path, originals: list[Path], build: Path) -> None:
    llvm = re.findall(r"LLVM_VERSION:INTERNAL=(\d+)", (build / "CMakeCache.txt").read_text())[0]
    packages = sorted({*map(package_of, originals), *PACKAGES_INSIDE.split(), f"llvm-{llvm}-dev"})
    folder.mkdir(parents=True, exist_ok=True)
    for package in packages:
        text = Path("/usr/share/doc", package, "copyright").read_text()
        (folder / f"{package}.txt").write_text(text)
        for shared in re.findall(r"/usr/share/common-licenses/[\w.+-]*\w", text):
            if Path(shared).exists():
                shutil.copy(shared, folder)
    sources = output_of("dpkg-query", "-Wf", "${source:Package} ${source:Version}\n", *packages)
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    (folder / "SOURCES.txt").write_text(f"The source packages of {system}:\n\n{sources}")


def make_wheel(work: Path, python: str) -> None:
    build = ROOT / "build-bundled-wheel"
    settings = ["cmake.define.FUSEWRIGHT_STATIC_LLVM=ON", f"build-dir={build}"]
    # The last build may have been for another Python. ccache keeps what is worth keeping.
    shutil.rmtree(build, ignore_errors=True)
    run(python, "-m", "venv", work / "env")
    run(
        work / "env/bin/pip",
        "wheel",
        "-q",
        "--no-deps",
        "-w",
        work,
        *(f"--config-settings={x}" for x in settings),
        ".",
    )
    run("wheel", "unpack", "--dest", work / "unpacked", *work.glob("*.whl"))
    (tree,) = (work / "unpacked").iterdir()
    licences = next(tree.glob("*.dist-info")) / "licenses" / "third-party"
    copy_licences(licences, copy_libraries(tree), build)
    for file in metadata.files("nanobind") or []:
        if file.name.startswith("LICENSE"):
            (licences / f"nanobind-{file.parent.name}.txt").write_text(file.read_text())
    run("wheel", "pack", "--dest-dir", work / "unpacked", tree)
    # With nothing left to copy, this checks the wheel, and tags it with the oldest glibc it allows.
    run("auditwheel", "repair", "--wheel-dir", "dist", *(work / "unpacked").glob("*.whl"))


def make_archive(work: Path) -> None:
    build = ROOT / "build-bundled"
    version = output_of(build / "bin/fusewright", "--version").split()[-1]
    tree = work / f"fusewright-{version}-standalone-{platform.machine()}"
    output_of("cmake", "--install", build, "--prefix", tree, "--strip")
    copy_licences(tree / "share/doc/fusewright/third-party", copy_libraries(tree), build)
    print(shutil.make_archive(str(ROOT / "build/packages" / tree.name), "gztar", work, tree.name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["wheel", "archive"])
    parser.add_argument("--python", default=sys.executable, help="the one that the wheel is for")
    options = parser.parse_args()
    python = shutil.which(options.python)
    if python is None:
        parser.error(f"there is no Python named {options.python}")
    if shutil.which("dpkg-query") is None:
        parser.error("this needs Debian or Ubuntu, whose packages supply the licences")
    with tempfile.TemporaryDirectory() as work:
        if options.kind == "wheel":
            make_wheel(Path(work), python)
        else:
            make_archive(Path(work))


if __name__ == "__main__":
    main()
