"""Writes a typed function for each operation in the table, into the package's folder.

Those whose names start with `linalg.` go to `linalg.py`, and the others to `ops.py`.
"""

import importlib
import sys
from pathlib import Path
from typing import Any

HEADER = '''"""{} Generated from the library's table of names."""

from collections.abc import Sequence

from fusewright._value import Attribute, Operand, Value, apply_all
'''
MODULES = {
    "": ("ops", "Every operation outside `linalg`."),
    "linalg": ("linalg", "Linear algebra on the last two axes."),
}


def declaration(parameter: Any, is_last: bool) -> str:
    kind = "Operand" if parameter.is_value else "Attribute"
    if parameter.is_list and is_last:
        return f"*{parameter.name}: Operand"
    if parameter.is_list:
        kind = "Sequence[Operand]"
    if parameter.is_required:
        return f"{parameter.name}: {kind}"
    default = parameter.default
    # A dtype is written by its name.
    text = repr(getattr(default, "name", default))
    return f"{parameter.name}: {kind}{' | None' * parameter.is_value} = {text}"


def definition(operation: Any) -> str:
    parameters = operation.parameters
    values = ", ".join("*" * p.is_list + p.name for p in parameters if p.is_value)
    attributes = "".join(f", {p.name}={p.name}" for p in parameters if not p.is_value)
    result, pick = ("list[Value]", "") if operation.returns_list else ("Value", "[0]")
    declared = ", ".join(declaration(p, p.name == parameters[-1].name) for p in parameters)
    return (
        f"def {operation.name.rpartition('.')[2]}({declared}) -> {result}:\n"
        f"    return apply_all({operation.name!r}, [{values}]{attributes}){pick}\n"
    )


def main(package: str) -> None:
    sys.path.insert(0, package)
    table = importlib.import_module("_core").operations()
    for prefix, (module, title) in MODULES.items():
        operations = [x for x in table if x.name.rpartition(".")[0] == prefix]
        exported = f"__all__ = {[x.name.rpartition('.')[2] for x in operations]}\n"
        Path(package, f"{module}.py").write_text(
            "\n\n".join([HEADER.format(title), exported, *map(definition, operations)])
        )


if __name__ == "__main__":
    main(sys.argv[1])
