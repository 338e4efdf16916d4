import os
import re
import subprocess
from pathlib import Path

import onnx
import pytest

ROOT = Path(__file__).parents[2]
BIN = Path(os.environ.get("BIN", ROOT / "build" / "bin"))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


def output_of(script, folder):
    environment = {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}"}
    command = [ROOT / "tests" / "with_gpu.sh", BIN.parent, "bash", "-ec", script]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)


def build_and_run(source, folder):
    (folder / "main.cpp").write_text(source)
    library = BIN.parent / "lib"
    flags = f"-I'{ROOT}/include' $(pkg-config --cflags eigen3) -L'{library}' -Wl,-rpath,'{library}'"
    return output_of(f"c++ -std=c++20 main.cpp {flags} -lfusewright; ./a.out", folder)


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("README.md", "[ 0.1  3.  12. ]"),
        ("docs/python.md", "[2.0, 4.0]"),
        ("docs/products.md", "True\nTrue"),
        ("docs/transforms.md", "(1000, 3, 3, 3, 3)\n1\n1.0 1.0"),
        ("docs/numpy.md", "[0.0, 0.0, 0.5, 1.0, 2.0, 3.5]"),
        ("docs/loops.md", "1 [True, True]\n[1 3 3 5]"),
        ("docs/pytorch.md", "fallbacks: 0"),
    ],
)
def test_the_python_of_a_page_runs(page, printed, capsys):
    exec("\n".join(blocks(ROOT / page, "python")), {})
    assert printed in capsys.readouterr().out


def test_the_worked_example_shows_real_output(tmp_path):
    page = (ROOT / "docs/architecture.md").read_text()
    source, *outputs = re.findall(r"```text\n(.*?)```", page, re.S)
    (tmp_path / "softmax.fw").write_text(source)
    commands = ["explain --device cpu", "dump --emit kernel --arch haswell", "dump --emit cuda"]
    for command, expected in zip(commands, outputs, strict=True):
        words = [BIN / "fusewright", *command.split(), "softmax.fw"]
        assert expected in subprocess.check_output(words, cwd=tmp_path, text=True)


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_a_whole_program_prints_what_its_comment_says_and_the_commands_run(page, tmp_path):
    (source,) = blocks(ROOT / page, "cpp")
    assert build_and_run(source, tmp_path) == re.search(r"cout.*// (.*\n)", source)[1]
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (commands,) = (text for text in blocks(ROOT / page, "sh") if text.startswith("fusewright "))
    # The simulator would take minutes over the benchmark.
    assert "__global__" in output_of("unset LD_LIBRARY_PATH\n" + commands, tmp_path)


def test_the_commands_that_export_run(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (commands,) = blocks(ROOT / "docs/export.md", "sh")
    assert "have the energy 63.25" in output_of(commands, tmp_path)


def test_every_cpp_fragment_runs(tmp_path):
    source = (Path(__file__).parent / "manual.cpp.in").read_text()
    for page in ROOT.glob("docs/*.md"):
        for number, text in enumerate(blocks(page, "cpp"), 1):
            assert "int main" in text or f'#include "{page.stem}_{number}"' in source
            (tmp_path / f"{page.stem}_{number}").write_text(text)
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (float[N, 784] x) => (float y) { y = Relu(x) }'
    )
    model.graph.input[0].name = model.graph.node[0].input[0] = "input.1"
    model.graph.output[0].ClearField("type")
    onnx.save(model, tmp_path / "model.onnx")
    assert build_and_run(source, tmp_path) == "all ran\n"
