"""Installs the package as a user would, outside the checkout and without PyTorch."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CLEAN = {
    name: value
    for name, value in os.environ.items()
    if name not in ("PYTHONPATH", "LD_LIBRARY_PATH")
}


def run(*command, cwd, check=True):
    result = subprocess.run(
        command, cwd=cwd, env=CLEAN, text=True, capture_output=True, check=False
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """pip builds a wheel from a git URL, and installs that."""
    home = tmp_path_factory.mktemp("home")
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (home / "repo" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, home / "repo" / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], [*identity, "commit", "-m", "Copy"]):
        run("git", *step, cwd=home / "repo")
    run(sys.executable, "-m", "venv", "env", cwd=home)
    run("env/bin/pip", "wheel", "--no-deps", f"git+file://{home}/repo", cwd=home)
    run("env/bin/pip", "install", *home.glob("*.whl"), cwd=home)
    return home


def package_in(home):
    return next(home.glob("env/lib/*/site-packages/fusewright"))


def test_the_readme_example_runs(home):
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    assert (
        run("env/bin/python", "-c", example, cwd=home).strip()
        == example.rpartition("# ")[2].strip()
    )


def test_the_command_runs(home):
    command = ["env/bin/fusewright", "run", "-e", "x + 1", "--input", "x=[1]", "--device=cpu"]
    assert run(*command, cwd=home) == "out: f32[1] [2.0]\n"


def test_the_backend_is_an_entry_point_and_the_versions_agree(home):
    script = """
import fusewright as fw, importlib.metadata as m
print(*(e.value for e in m.entry_points(group="torch_dynamo_backends", name="fusewright")))
print(len({fw.__version__, fw.info().version, m.version("fusewright")}))
"""
    assert run("env/bin/python", "-c", script, cwd=home).split() == [
        "fusewright.torch:backend",
        "1",
    ]


def test_a_type_checker_reads_it(home):
    (home / "user.py").write_text(
        "import fusewright as fw\nreveal_type(fw.gelu(1.0).dtype)\nfw.gelu()"
    )
    mypy = [sys.executable, "-m", "mypy", "--python-executable=env/bin/python", "user.py"]
    output = run(*mypy, cwd=home, check=False)
    assert "fusewright._core.DType" in output and 'Missing positional argument "x"' in output


def test_nvrtc_is_found_among_pips_packages(home):
    nvidia = next(Path(sys.prefix).glob("lib/*/site-packages/nvidia"))
    (package_in(home).parent / "nvidia").symlink_to(nvidia)
    script = """
import fusewright as fw
print(".entry" in fw.dump(fw.exp, "ptx", 1.0))
print(*{line.split()[-1] for line in open("/proc/self/maps") if "libnvrtc" in line})
"""
    unset = ["env", "-u", "CUDA_HOME", "-u", "CUDA_PATH"]
    compiled, *libraries = run(*unset, "env/bin/python", "-c", script, cwd=home).split()
    assert compiled == "True" and libraries
    assert all(library.startswith(str(nvidia.resolve())) for library in libraries)
    loaded = run(*unset, "LD_DEBUG=files", "env/bin/fusewright", "info", cwd=home)
    assert re.search(r"calling init: \S*site-packages/nvidia/\S*libnvrtc", loaded)


def test_a_missing_library_is_named_by_its_package(home):
    library = package_in(home) / "lib/libfusewright.so"
    original = library.read_bytes()
    library.write_bytes(re.sub(rb"libsleef\.so\.\d", b"libsleef.so.9", original))
    try:
        for command in (
            ["env/bin/python", "-c", "import fusewright"],
            ["env/bin/fusewright", "info"],
        ):
            assert "apt-get install libsleef9" in run(*command, cwd=home, check=False)
    finally:
        library.write_bytes(original)
