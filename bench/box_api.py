#!/usr/bin/env python3
"""Signed box-api lookups a second, against one `ssh-keygen -Y verify` process per request.

    python3 bench/box_api.py target/release/boxgate

Needs Linux, two cores, ssh-keygen and the `cryptography` package. The proxy and ssh-keygen take
turns on one core, and this script runs on another. Requests are signed before the clock starts,
every answer must be a 200, and nonces and the audit log go to disk as they do by default.
"""

import argparse
import base64
import hashlib
import json
import os
import re
import resource
import selectors
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

ROUTE = "/api/box/dm/log"
ENTRIES = 20
KEY = Ed25519PrivateKey.generate()


@dataclass(frozen=True)
class Scenario:
    name: str
    signers: int = 1
    log_lines: int = 1000
    # The signer's entries are all at the start of the log, where they are hardest to find.
    quiet: bool = False
    # A line is appended before every hundredth request, which defeats cached answers.
    growing: bool = False


SCENARIOS = [
    Scenario("1 signer, 1,000 lines"),
    Scenario("10,000 signers", signers=10_000),
    Scenario("1,000,000 lines", log_lines=1_000_000),
    Scenario("1,000,000 lines, quiet agent", log_lines=1_000_000, quiet=True),
    Scenario("1,000,000 lines, growing", log_lines=1_000_000, growing=True),
]


@dataclass(frozen=True)
class Rate:
    per_second: float
    cpu_microseconds: float


def strings(*parts: bytes) -> bytes:
    """SSH's wire format: each part after its length."""
    return b"".join(len(part).to_bytes(4, "big") + part for part in parts)


def key_blob(raw: bytes) -> bytes:
    return strings(b"ssh-ed25519", raw)


PUBLIC_KEY = key_blob(KEY.public_key().public_bytes(Encoding.Raw, PublicFormat.Raw))


def armored_signature(text: bytes) -> bytes:
    header = strings(b"box-api", b"", b"sha512")
    raw = KEY.sign(b"SSHSIG" + header + strings(hashlib.sha512(text).digest()))
    blob = b"SSHSIG\0\0\0\1" + strings(PUBLIC_KEY) + header + strings(strings(b"ssh-ed25519", raw))
    lines = base64.encodebytes(blob)
    return b"-----BEGIN SSH SIGNATURE-----\n%b-----END SSH SIGNATURE-----\n" % lines


def signed_request() -> bytes:
    timestamp, nonce = int(time.time()), os.urandom(16).hex()
    signature = armored_signature(f"GET\n{ROUTE}\n\n{timestamp}\n{nonce}".encode())
    return (
        f"GET {ROUTE} HTTP/1.1\r\nHost: localhost\r\nX-Box-Identity: operator-pip\r\n"
        f"X-Box-Timestamp: {timestamp}\r\nX-Box-Nonce: {nonce}\r\n"
        f"X-Box-Signature: {base64.b64encode(signature).decode()}\r\n\r\n"
    ).encode()


def log_line(number: int, recipient: str) -> str:
    return (
        f'{{"type": "sent", "id": "{number:08x}", "agent": "agent{number % 50}", '
        f'"to": "{recipient}", "target": "tasks", "ts": "2027-01-01T00:00:00.000000+00:00"}}\n'
    )


def write_files(folder: Path, scenario: Scenario) -> None:
    keys = [(f"agent{n}", key_blob(os.urandom(32))) for n in range(1, scenario.signers)]
    with (folder / "signers").open("w") as signers:
        for name, blob in [*keys, ("pip", PUBLIC_KEY)]:
            signers.write(f"operator-{name} ssh-ed25519 {base64.b64encode(blob).decode()}\n")
    with (folder / "dm-log.jsonl").open("w") as log:
        for number in range(scenario.log_lines):
            is_pips = number < ENTRIES if scenario.quiet else number % 10 == 0
            log.write(log_line(number, "pip" if is_pips else "opm"))


@contextmanager
def on_core(core: int) -> Iterator[None]:
    """Processes started inside inherit the core."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    yield
    os.sched_setaffinity(0, before)


class Proxy:
    def __init__(self, program: Path, folder: Path, scenario: Scenario, core: int) -> None:
        self.folder, self.scenario = folder, scenario
        write_files(folder, scenario)
        # Lookups never call the control plane, so a port that refuses connections stands in.
        self.control_plane = socket.socket()
        self.control_plane.bind(("127.0.0.1", 0))
        settings = {
            "PROXY_BIND": "127.0.0.1",
            "PROXY_PORT": "0",
            "PROXY_PROTOCOL": "http",
            "PROXY_API_KEY": "unused",
            "BOXLITE_API_URL": f"http://127.0.0.1:{self.control_plane.getsockname()[1]}/api",
            "BOX_API_ALLOWED_SIGNERS": "signers",
            "BOX_API_DATA_DIR": ".",
            "STATE_DIR": "state",
        }
        with (folder / "log").open("w") as log, on_core(core):
            self.process = subprocess.Popen([program], env=settings, cwd=folder, stderr=log)
        while not (listening := re.search(r'"port":(\d+)', (folder / "log").read_text())):
            if self.process.poll() is not None:
                raise SystemExit((folder / "log").read_text())
            time.sleep(0.01)
        self.address = ("127.0.0.1", int(listening[1]))

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self.control_plane.close()

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def measure(self, requests: list[bytes], connections: int) -> Rate:
        with ExitStack() as stack:
            selector = stack.enter_context(selectors.DefaultSelector())
            log = stack.enter_context((self.folder / "dm-log.jsonl").open("ab", buffering=0))
            started, cpu_before = time.perf_counter(), self.cpu_seconds()
            for request in requests[:connections]:
                peer = stack.enter_context(socket.create_connection(self.address, timeout=30))
                selector.register(peer, selectors.EVENT_READ, peer)
                peer.sendall(request)
            sent = min(connections, len(requests))
            while selector.get_map():
                for ready, _ in selector.select():
                    body = read_answer(ready.data)
                    if sent == len(requests):
                        selector.unregister(ready.data)
                        check_entries(body)
                        continue
                    if self.scenario.growing and sent % 100 == 0:
                        log.write(log_line(sent, "pip").encode())
                    ready.data.sendall(requests[sent])
                    sent += 1
            elapsed, cpu = time.perf_counter() - started, self.cpu_seconds() - cpu_before
        return Rate(sent / elapsed, cpu / sent * 1e6)


def read_answer(peer: socket.socket) -> bytes:
    answer = b""
    while not answer.endswith(b"]}"):
        answer += (received := peer.recv(65536))
        if not received or not answer.startswith(b"HTTP/1.1 200"):
            raise SystemExit(f"the lookup failed: {answer!r}")
    return answer.partition(b"\r\n\r\n")[2]


def check_entries(body: bytes) -> None:
    if [entry["to"] for entry in json.loads(body)["entries"]] != ["pip"] * ENTRIES:
        raise SystemExit(f"wrong entries: {body!r}")


def measure_ssh_keygen(folder: Path, core: int, count: int = 100) -> Rate:
    """The verification alone, with no HTTP, nonce or backend around it."""

    def cpu_seconds() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    (folder / "signature").write_bytes(armored_signature(b"text"))
    command = ["ssh-keygen", "-Y", "verify", "-f", "signers", "-I", "operator-pip"]
    command += ["-n", "box-api", "-s", "signature"]
    with on_core(core):
        started, cpu_before = time.perf_counter(), cpu_seconds()
        for _ in range(count):
            subprocess.run(command, input=b"text", cwd=folder, check=True, capture_output=True)
        elapsed, cpu = time.perf_counter() - started, cpu_seconds() - cpu_before
    return Rate(count / elapsed, cpu / count * 1e6)


def report(name: str, rates: list[Rate], baseline: list[Rate], note: str = "") -> None:
    """Ratios are taken within a round, because a shared machine drifts between rounds."""
    median, pairs = statistics.median, list(zip(rates, baseline, strict=True))
    print(
        f"{name:30}{median(rate.per_second for rate in rates):10,.0f}"
        f"{median(ours.per_second / theirs.per_second for ours, theirs in pairs):8.1f}"
        f"{median(rate.cpu_microseconds for rate in rates):10,.0f}"
        f"{median(theirs.cpu_microseconds / ours.cpu_microseconds for ours, theirs in pairs):8.1f}"
        f"{note:>16}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Benchmark signed box-api lookups.")
    parser.add_argument("boxgate", type=Path, help="a release build")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--requests", type=int, default=10_000, help="per scenario and round")
    parser.add_argument("--connections", type=int, default=16)
    options = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        parser.error("needs two cores")
    os.sched_setaffinity(0, {cores[0]})

    with ExitStack() as stack:
        proxies = []
        for scenario in SCENARIOS:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            proxy = Proxy(options.boxgate.resolve(), folder, scenario, cores[1])
            proxies.append(stack.enter_context(closing(proxy)))
        first = [proxy.measure([signed_request()], 1) for proxy in proxies]
        baseline, rounds = [], []
        for _ in range(options.rounds):
            # Each proxy has its own nonce store, so all can be sent the same requests.
            requests = [signed_request() for _ in range(options.requests)]
            baseline.append(measure_ssh_keygen(proxies[0].folder, cores[1]))
            rounds.append([proxy.measure(requests, options.connections) for proxy in proxies])

    print(f"{'':30}{'lookups/s':>10}{'ratio':>8}{'CPU µs':>10}{'ratio':>8}{'first lookup':>16}")
    report("ssh-keygen -Y verify", baseline, baseline)
    for index, scenario in enumerate(SCENARIOS):
        rates = [results[index] for results in rounds]
        report(scenario.name, rates, baseline, f"{1000 / first[index].per_second:.0f} ms")


if __name__ == "__main__":
    main()
