#!/usr/bin/env python3
"""Runs clang-tidy on the given C++ files, or on all that the build in build/ compiles.

A file that is compiled in a batch is checked with that batch.
A clean result is remembered in the user's cache folder, under a hash of the file, the project
headers that it includes, its flags and the checks. So it holds for every checkout.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "rillet" / "tidy"
# The compiler's own warnings are the build's business, and some of its flags are unknown to clang.
TIDY = ["clang-tidy-19", "--quiet", "--extra-arg=-w"]
ONLY_FOR_GCC = {"-fno-gnu-unique"}
INCLUDE = re.compile(r'^\s*#\s*include\s*(?:"(.+?)"|<(rillet/.+?)>)', re.MULTILINE)


@functools.cache
def direct_includes(file: Path) -> list[Path]:
    names = [quoted or public for quoted, public in INCLUDE.findall(file.read_text())]
    folders = [file.parent, ROOT / "include", ROOT / "src", ROOT / "tests", ROOT]
    folders += [ROOT / "serve", ROOT / "serve/proto"]
    places = [folder / name.replace(".pb.h", ".proto") for name in names for folder in folders]
    return [place.resolve() for place in places if place.is_file()]


def with_includes(source: Path) -> set[Path]:
    found, pending = set(), [source]
    while pending:
        file = pending.pop()
        if file not in found:
            found.add(file)
            pending += direct_includes(file)
    return found


def own_files(source: Path) -> set[Path]:
    """The project's source files that compiling `source` compiles: none if it is generated."""
    files = direct_includes(source) if source.parent.name == "Unity" else [source]
    return {file for file in files if file.is_relative_to(ROOT) and not file.is_relative_to(BUILD)}


def cache_key(source: Path, command: str, version: bytes) -> str:
    digest = hashlib.sha256(version + repr(TIDY).encode() + command.replace(str(ROOT), "").encode())
    for file in sorted({*with_includes(source), ROOT / ".clang-tidy"}):
        digest.update(file.read_bytes().replace(bytes(ROOT), b""))
    return digest.hexdigest()


def check(source: Path, command: str, version: bytes) -> bool:
    stamp = CACHE / cache_key(source, command, version)
    if stamp.exists():
        return True
    words = shlex.split(command)
    flags = [word for word in words[1 : words.index("-o")] if word not in ONLY_FOR_GCC]
    result = subprocess.run(
        [*TIDY, str(source), "--", *flags], capture_output=True, text=True, check=False
    )
    if result.returncode == 0:
        stamp.touch()
    else:
        print(result.stdout or result.stderr, end="", flush=True)
    return result.returncode == 0


def main(arguments: list[str]) -> int:
    database = json.loads((BUILD / "compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in database}
    wanted = {Path(argument).resolve() for argument in arguments if not argument.endswith(".h")}
    contents = {source: own_files(source) for source in commands}
    for file in wanted.difference(*contents.values()):
        sys.exit(f"{file} is not part of the build: run make first")
    sources = [source for source, files in contents.items() if files & (wanted or files)]

    CACHE.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output([TIDY[0], "--version"]).splitlines()[0]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda source: check(source, commands[source], version), sources))
    print(f"clang-tidy: {sum(results)} of {len(results)} files and batches are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
