"""Builds, finds or installs the programs that a run needs."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from . import Failure
from .model import BOXGATE

BENCH = Path(__file__).resolve().parent.parent
ROOT = BENCH.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "boxgate"
DEBIAN_PACKAGES = {"nginx": "nginx-light", "haproxy": "haproxy", "openssl": "openssl", "ssh-keygen": "openssh-client"}
VERSION_ARGUMENTS = {BOXGATE: "--version", "nginx": "-v", "HAProxy": "-v", "Traefik": "version", "Caddy": "version"}


def call(*command: str | Path, capture: bool = False) -> str:
    """Runs a command in the repository. With `capture`, returns all that it printed."""
    output = subprocess.PIPE if capture else None
    try:
        done = subprocess.run(command, cwd=ROOT, stdout=output, stderr=subprocess.STDOUT, text=True, check=False)
    except OSError as error:
        raise Failure(f"cannot run {command[0]}: {error.strerror}") from error
    if done.returncode != 0:
        raise Failure(f"{' '.join(map(str, command))} failed\n{done.stdout or ''}".strip())
    return done.stdout or ""


def build(crate: Path, name: str) -> Path:
    target = crate / "target"
    options = ["--release", "--locked", "--bin", name]
    call("cargo", "build", *options, "--manifest-path", crate / "Cargo.toml", "--target-dir", target)
    return target / "release" / name


def find(name: str) -> Path:
    """A program's full path. Those that Debian lacks are installed from conda-forge."""
    prefix = CACHE / "peers"
    # Debian keeps nginx and HAProxy in sbin, which only root has on PATH.
    if found := shutil.which(name, path=os.pathsep.join([str(prefix / "bin"), *os.get_exec_path(), "/usr/sbin"])):
        return Path(found).absolute()
    if name in DEBIAN_PACKAGES:
        raise Failure(f"{name} is missing; install it with: sudo apt-get install {DEBIAN_PACKAGES[name]}")
    if not shutil.which("micromamba"):
        raise Failure(f"{name} is missing; put it or micromamba on PATH, or leave it out with --peers")
    verb = "install" if (prefix / "conda-meta").exists() else "create"
    call("micromamba", verb, "--yes", "--quiet", "--prefix", prefix, "--channel", "conda-forge", name)
    return prefix / "bin" / name


def python_with(package: str) -> Path:
    """A Python that can import `package`, which is installed on first use."""
    python = CACHE / "venv/bin/python"
    if not python.exists():
        call(sys.executable, "-m", "venv", CACHE / "venv")
    call(python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", package)
    return python


def version(name: str, program: Path) -> str:
    number = re.search(r"\d+\.\d+\.\d+", call(program, VERSION_ARGUMENTS[name], capture=True))
    return f"{name} {number[0] if number else '(unknown version)'}"
