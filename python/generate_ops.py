"""Writes `ops.py`, a typed function for each operation in the table, into the package's folder."""

import importlib
import sys
from pathlib import Path
from typing import Any

HEADER = '''"""Every operation. Generated from the library's table of names."""

from collections.abc import Sequence

from fusewright._value import Attribute, Operand, Value, apply_all
'''


def declaration(parameter: Any) -> str:
    kind = "Operand" if parameter.is_value else "Attribute"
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
    return (
        f"def {operation.name}({', '.join(map(declaration, parameters))}) -> {result}:\n"
        f"    return apply_all({operation.name!r}, [{values}]{attributes}){pick}\n"
    )


def main(package: str) -> None:
    sys.path.insert(0, package)
    operations = importlib.import_module("_core").operations()
    exported = f"__all__ = {[operation.name for operation in operations]}\n"
    Path(package, "ops.py").write_text(
        "\n\n".join([HEADER, exported, *map(definition, operations)])
    )


if __name__ == "__main__":
    main(sys.argv[1])
