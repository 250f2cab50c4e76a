#!/usr/bin/env python3
"""Checks that each folder of src/ uses only those above it in docs/architecture.md.

It reads the includes, and the symbols of the objects in build/. It also refuses headers that
include each other in a circle, and in capi/ files that do so through their headers, and the
operating system's headers outside the files named system.cc.
"""

import graphlib
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SOURCES = ROOT / "src"
INCLUDE = re.compile(r'^#include "(.+?)"', re.MULTILINE)
SYSTEM_INCLUDE = re.compile(
    r"#include <((?:sys/\w+|linux/\w+|unistd|fcntl|dlfcn|spawn|sched|pthread|fnmatch|dirent)\.h)>"
)
UPWARD_LINK = "rillet::builtin_op_families()"


def documented_order() -> list[str]:
    table = (ROOT / "docs/architecture.md").read_text().split("| Folder in `src/` |")[1]
    return re.findall(r"^\| `(\w+)/` \|", table.split("\n\n")[0], re.MULTILINE)


def includes(file: Path) -> list[Path]:
    folders = [file.parent, SOURCES, ROOT / "include"]
    places = [folder / name for name in INCLUDE.findall(file.read_text()) for folder in folders]
    return [place.resolve() for place in places if place.is_file()]


def layer_of(file: Path) -> str | None:
    return file.relative_to(SOURCES).parts[0] if file.is_relative_to(SOURCES) else None


def included_layers() -> Iterator[tuple[str, str, str]]:
    """The layer that uses, the layer that is used, and what it is used for."""
    for file in [*SOURCES.rglob("*.cc"), *SOURCES.rglob("*.h")]:
        for header in includes(file):
            if (user := layer_of(file)) and (used := layer_of(header)):
                yield user, used, f"{file.relative_to(ROOT)} includes {header.relative_to(ROOT)}"


def objects() -> Iterator[tuple[str, Path]]:
    for entry in json.loads((ROOT / "build/compile_commands.json").read_text()):
        output = re.search(r" -o (CMakeFiles/rillet_objects\S+)", entry["command"])
        source = Path(entry["file"])
        if output and (layer := layer_of(source) or layer_of(includes(source)[0])):
            yield layer, Path(entry["directory"], output[1])


def linked_layers() -> Iterator[tuple[str, str, str]]:
    homes, uses = {}, set()
    for layer, file in objects():
        for line in subprocess.check_output(["nm", "--demangle", file], text=True).splitlines():
            kind, symbol = line[17], line[19:]
            if kind == "U":
                uses.add((layer, symbol))
            elif kind in "TDBR":
                homes[symbol] = layer
    for layer, symbol in sorted(uses):
        if symbol in homes and symbol != UPWARD_LINK:
            yield layer, homes[symbol], symbol


def circles() -> Iterator[str]:
    headers = [*SOURCES.rglob("*.h"), *(ROOT / "include").rglob("*.h")]
    units: dict[Path, set[Path]] = {header: set(includes(header)) for header in headers}
    for file in [*ROOT.glob("capi/*.cc"), *ROOT.glob("capi/*.h")]:
        own = file.with_suffix(".h")
        units.setdefault(own, set()).update(set(includes(file)) - {own})
    try:
        graphlib.TopologicalSorter(units).prepare()
    except graphlib.CycleError as error:
        yield "a circle: " + " <- ".join(str(file.relative_to(ROOT)) for file in error.args[1])


def system_calls_outside_seams() -> Iterator[str]:
    for folder in ["src", "include", "capi", "cli", "serve", "modules", "python"]:
        for file in [*(ROOT / folder).rglob("*.cc"), *(ROOT / folder).rglob("*.h")]:
            if file.name != "system.cc" and (found := SYSTEM_INCLUDE.search(file.read_text())):
                yield f"{file.relative_to(ROOT)} includes {found[1]}, which belongs in system.cc"


def main() -> int:
    order = documented_order()
    if sorted(order) != sorted(folder.name for folder in SOURCES.iterdir()):
        sys.exit("the table of layers in docs/architecture.md does not list the folders of src/")
    faults = [
        f"{user} uses {used}: {reason}"
        for user, used, reason in [*included_layers(), *linked_layers()]
        if order.index(used) > order.index(user)
    ]
    faults += [*circles(), *system_calls_outside_seams()]
    print("\n".join(faults) or f"the {len(order)} layers are in order")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
