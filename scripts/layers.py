"""Holds the #include lines of src/ to its folders' order, and the rest to the public headers."""

import posixpath
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# Each folder may use those of earlier lines. Those of one line may not use each other.
ORDER = """
    base
    quant
    rules
    backend
    backend/cpu backend/cuda backend/webgpu
    guard
    sampling
    interop
    engine
    format
    grammar/automaton
    grammar/regex
    grammar/gbnf grammar/json_schema
    grammar
    grammar/compose
    chat/jinja
    chat
    tokenizer
    hub
    model
    completion
"""
LEVELS = {name: level for level, line in enumerate(ORDER.splitlines()) for name in line.split()}
DEVICES = ("backend/cpu", "backend/cuda", "backend/webgpu")  # reached only through `backend`


def layer(path: Path) -> str:
    """The innermost listed folder around a path below src/, or an empty name."""
    return next((str(folder) for folder in path.parents if str(folder) in LEVELS), "")


def faults(file: Path) -> list[str]:
    own = layer(file.relative_to(ROOT / "src")) if file.is_relative_to(ROOT / "src") else None
    if own == "":
        return ["its folder has no place in scripts/layers.py"]
    found = []
    for name in re.findall(r'^#include "([^"]+)"', file.read_text(), re.MULTILINE):
        used = layer(Path(posixpath.normpath(name)))
        if own is None:
            allowed = (file.parent / name).resolve().is_relative_to(file.parent) and not used
            if name.startswith("server/"):
                allowed = name == "server/server.h" and file.parent.name == "cli"
        else:
            allowed = used == own or (LEVELS.get(used, 99) < LEVELS[own] and used not in DEVICES)
        if not allowed:
            found.append(f"may not include {name}")
    return found


def main() -> int:
    lines = [
        f"{file.relative_to(ROOT)}: {fault}"
        for folder in ("src", "server", "cli", "adapters", "examples")
        for file in sorted((ROOT / folder).rglob("*"))
        if file.suffix in (".c", ".h", ".cu", ".cuh", ".cpp") and file.is_file()
        for fault in faults(file)
    ]
    print(*lines, sep="\n", end="\n" if lines else "")
    return bool(lines)


if __name__ == "__main__":
    sys.exit(main())
