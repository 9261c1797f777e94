"""The processes of one workload: the rig's servers, the proxies and the clients."""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from . import Failure, programs
from .model import Workload

LOOPBACK = "127.0.0.1"
START_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Server:
    pid: int
    port: int
    log: Path


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


class Stage(contextlib.ExitStack):
    """Leaving the block stops every process and removes every file."""

    def __init__(self, workload: Workload, rig: Path) -> None:
        super().__init__()
        cores = sorted(os.sched_getaffinity(0))
        if len(cores) < 2:
            raise Failure("two cores are needed")
        self.proxy_cores, self.rig_cores = set(cores[: workload.workers]), {cores[-1]}
        self.workload, self.rig_program = workload, rig

    def start_rig(self) -> None:
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="boxgate-bench-")))
        self.certificate, self.key = self.folder / "certificate.pem", self.folder / "key.pem"
        options = (
            "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=proxy.localhost"
            " -addext subjectAltName=DNS:proxy.localhost -addext basicConstraints=CA:FALSE"
        )
        openssl = programs.find("openssl")
        programs.call(openssl, *options.split(), "-out", self.certificate, "-keyout", self.key, capture=True)

        self.guest_port, self.api_port = free_port(), free_port()
        options = f"serve --api-port {self.api_port} --guest-port {self.guest_port} {self.workload.api}"
        self.rig = self._start([self.rig_program, *options.split()], self.api_port, self.rig_cores, {})

    def start_proxy(
        self,
        command: Sequence[str | Path],
        env: Mapping[str, str],
        templates: Sequence[str] = (),
        **values: object,
    ) -> Server:
        """Starts `command` in a folder that holds the filled-in `templates`."""
        port = free_port()
        for template in templates:
            text = (programs.BENCH / "peers" / template).read_text()
            (self.folder / template).write_text(self.fill(text, PROXY_PORT=port, **values))
        env = {name: self.fill(text, PROXY_PORT=port) for name, text in env.items()}
        return self._start(command, port, self.proxy_cores, env)

    def start_client(self, arguments: Sequence[str]) -> subprocess.Popen[str]:
        return self._spawn([self.rig_program, *arguments], self.rig_cores, {}, subprocess.PIPE)

    def fill(self, text: str, **values: object) -> str:
        values |= {"API_PORT": self.api_port, "GUEST_PORT": self.guest_port}
        values |= {"CERTIFICATE": self.certificate, "KEY": self.key}
        for name, value in values.items():
            text = text.replace(f"@{name}@", str(value))
        return text

    def _start(self, command: Sequence[str | Path], port: int, cores: set[int], env: Mapping[str, str]) -> Server:
        log = self.folder / f"{port}.log"
        with log.open("w") as sink:
            process = self._spawn(command, cores, env, sink)
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while not is_listening(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise Failure(f"{command[0]} did not start:\n{log.read_text()}")
            time.sleep(0.02)
        return Server(process.pid, port, log)

    def _spawn(
        self, command: Sequence[str | Path], cores: set[int], env: Mapping[str, str], output: int | IO[str]
    ) -> subprocess.Popen[str]:
        process = subprocess.Popen(
            ["taskset", "--cpu-list", ",".join(map(str, cores)), *command],
            cwd=self.folder,
            # Nothing is inherited, so no setting of the caller's can change a figure unseen.
            env={"HOME": str(self.folder), **env},
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            text=True,
            process_group=0,
        )
        self.callback(stop, process)
        return process


def stop(process: subprocess.Popen[str]) -> None:
    """Kills the process's own group, which has nginx's workers in it."""
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
