"""Proves that a proxy enforces access before its speed is believed."""

import contextlib
import functools
import http.client
import ssl
import threading
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from . import Failure
from .stage import LOOPBACK, Server, Stage

# What the rig's control plane accepts.
TOKEN = {"X-BoxLite-Access-Token": "blt_rig0123456789012345678901234567890123456789"}
BEARER = {"X-BoxLite-Authorization": "Bearer rig-user-key"}
REVOCATIONS = 25


@dataclass(frozen=True)
class Reply:
    status: int
    cookie: str
    body: bytes


def get(port: int, path: str, headers: Mapping[str, str], tls: ssl.SSLContext | None = None) -> Reply:
    connection = (
        http.client.HTTPSConnection(LOOPBACK, port, timeout=5, context=tls)
        if tls
        else http.client.HTTPConnection(LOOPBACK, port, timeout=5)
    )
    try:
        with contextlib.closing(connection):
            connection.request("GET", path, headers=headers)
            response = connection.getresponse()
            # Caddy's refusals state the length of a body that they lack.
            body = response.read() if response.status == 200 else b""
            return Reply(response.status, response.headers.get("Set-Cookie", "").partition(";")[0], body)
    except (OSError, http.client.HTTPException) as error:
        raise Failure(f"GET {path} failed: {error}") from error


@functools.cache
def trusting(certificate: Path) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=certificate)
    context.check_hostname = False
    return context


def tell_rig(stage: Stage, command: str) -> bytes:
    return get(stage.api_port, f"/rig/{command}", {}).body


@dataclass(frozen=True)
class Visitor:
    """Visits the first public box or, if `is_private`, the first private one."""

    stage: Stage
    proxy: Server
    is_private: bool = False
    credential: Mapping[str, str] = field(default_factory=dict)

    def visit(self) -> Reply:
        box = b"Prv000000000" if self.is_private else b"Box000000000"
        tls = trusting(self.stage.certificate) if self.stage.workload.tls else None
        return get(self.proxy.port, "/1k", {"Host": f"3000-d-{box.hex()}.proxy.localhost", **self.credential}, tls)

    def expect(self, status: int, reason: str) -> Reply:
        reply = self.visit()
        if reply.status != status:
            raise Failure(f"got status {reply.status} {reason}")
        return reply


def wait_until_serving(visitor: Visitor) -> None:
    """Traefik listens before it has read its routes."""
    deadline = time.monotonic() + 10
    while visitor.visit().status == 404 and time.monotonic() < deadline:
        time.sleep(0.05)


def credential(stage: Stage, boxgate: Server, kind: str) -> Mapping[str, str]:
    """The header that opens the private box, which must be closed without it."""
    Visitor(stage, boxgate, is_private=True).expect(401, "from a private preview, with no credential")
    if kind == "cookie":
        return {"Cookie": Visitor(stage, boxgate, True, TOKEN).expect(200, "for a valid token").cookie}
    return TOKEN if kind == "token" else BEARER


def check_revocation(visitor: Visitor) -> None:
    """While other requests are in flight, a revocation must block the next one."""
    stage, done = visitor.stage, threading.Event()

    def traffic() -> None:
        while not done.is_set():
            visitor.visit()

    tell_rig(stage, "lag")
    with ThreadPoolExecutor(4) as pool:
        visits = [pool.submit(traffic) for _ in range(4)]
        try:
            for _ in range(REVOCATIONS):
                tell_rig(stage, "revoke")
                if visitor.visit().status == 200:
                    raise Failure("a request sent after a revocation was served")
                tell_rig(stage, "restore")
                visitor.expect(200, "from a declared tunnel")
        finally:
            done.set()
    for visit in visits:
        visit.result()
    tell_rig(stage, "unlag")
