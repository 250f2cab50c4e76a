"""Installs the peers, and builds workloads and programs, once each and outside the checkout."""

import importlib.metadata
import json
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
WORKERS = HERE / "workers"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "rillet" / "bench"
# The environment that builds and converts the workloads.
BUILDER = "tensorflow-2.19"
PRETRAINED = ("minilm", "distilgpt2", "whisper_tiny")
FROM_JAX = ("jax_lstm", "jax_resnet50", "jax_bert_base")
VARIABLES = {
    **os.environ,
    "TF_CPP_MIN_LOG_LEVEL": "2",
    "ORT_DISABLE_TELEMETRY": "1",
    # Without its bytecode, importing TensorFlow takes several times as long.
    "PYTHONDONTWRITEBYTECODE": "",
    "PYTHONPYCACHEPREFIX": str(CACHE / "bytecode"),
}


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _run(*command: str | Path) -> None:
    process = subprocess.run(command, env=VARIABLES, capture_output=True, text=True)
    if process.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{process.stderr[-4000:]}")


def python(environment: str) -> Path:
    """The interpreter that has the packages of requirements/ENVIRONMENT.txt."""
    folder = CACHE / environment
    wanted = HERE / "requirements" / f"{environment}.txt"
    installed = folder / "requirements.txt"
    if not installed.exists() or installed.read_text() != wanted.read_text():
        log(f"installing {environment}")
        uv = (sys.executable, "-m", "uv")
        excluded = HERE / "requirements" / "excluded.txt"
        _run(*uv, "venv", "--clear", "--python", sys.executable, folder)
        _run(*uv, "pip", "install", "--python", folder, "-r", wanted, "--excludes", excluded)
        installed.write_text(wanted.read_text())
    return folder / "bin" / "python"


def _site_packages(environment: str) -> Path:
    return next(python(environment).parent.parent.glob("lib/python*/site-packages"))


def version(environment: str, package: str) -> str:
    path = [str(_site_packages(environment))]
    return next(iter(importlib.metadata.distributions(name=package, path=path))).version


def workload(name: str, *conversions: str) -> Path:
    """The folder of a workload, with these files from workers/convert.py in it."""
    folder = CACHE / "workloads" / name
    if not (folder / "case.json").exists():
        log(f"building {name}")
        if name in PRETRAINED:
            _run(python("pretrained"), HERE / "pretrained.py", folder.parent, name)
        elif name in FROM_JAX:
            _run(python("jax-exports"), HERE / "jax_exports.py", folder.parent, name)
        else:
            _run(python(BUILDER), HERE / "workloads.py", folder.parent, name)
    missing = [folder / file for file in conversions if not (folder / file).exists()]
    if missing:
        log(f"converting {name} to {', '.join(path.name for path in missing)}")
        _run(python(BUILDER), WORKERS / "convert.py", *missing)
    return folder


def tolerance(folder: Path) -> float:
    return float(json.loads((folder / "case.json").read_text())["tolerance"])


def _compiled(source: str, folder: Path, *flags: str | Path) -> Path:
    program = folder / Path(source).stem
    changed = max((WORKERS / file).stat().st_mtime for file in (source, "serve.h"))
    if not program.exists() or program.stat().st_mtime < changed:
        _run("c++", "-std=c++20", "-O2", "-pthread", WORKERS / source, *flags, "-o", program)
    return program


def peak_program() -> Path:
    return _compiled("peak.cc", CACHE, "-march=native", "-ffp-contract=fast")


def c_api_program(environment: str) -> Path:
    """TensorFlow's wheel holds its C library and the headers."""
    wheel = _site_packages(environment) / "tensorflow"
    libraries = [wheel / f"libtensorflow_{part}.so.2" for part in ("cc", "framework")]
    flags = ["-I", wheel / "include", *libraries, f"-Wl,-rpath,{wheel}"]
    return _compiled("run_libtensorflow.cc", CACHE / environment, *map(str, flags))
