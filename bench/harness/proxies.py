"""Starts each proxy for a workload. The peers' settings are in peers/."""

from collections.abc import Mapping
from pathlib import Path

from .stage import LOOPBACK, Server, Stage

HTTP2_CLIENTS = ("streams", "page")


def boxgate(stage: Stage, program: Path, extra: Mapping[str, str]) -> Server:
    env = {
        "PROXY_BIND": LOOPBACK,
        "PROXY_PORT": "@PROXY_PORT@",
        "PROXY_PROTOCOL": "http",
        "PROXY_API_KEY": "rig-proxy-key",
        "BOXLITE_API_URL": f"http://{LOOPBACK}:@API_PORT@/api",
    }
    if stage.workload.tls:
        env |= {"PROXY_PROTOCOL": "https", "ENABLE_TLS": "true"}
        env |= {"TLS_CERT_FILE": "@CERTIFICATE@", "TLS_KEY_FILE": "@KEY@"}
    return stage.start_proxy([program], {**env, **extra})


def nginx(stage: Stage, program: Path) -> Server:
    workload = stage.workload
    listen = {"ssl": workload.tls, "http2": workload.kind in HTTP2_CLIENTS, "reuseport": workload.workers > 1}
    return stage.start_proxy(
        [program, "-e", "stderr", "-p", ".", "-c", "nginx.conf"],
        {},
        ["nginx.conf"],
        BUFFER=workload.nginx_buffer,
        LISTEN=" ".join(option for option, is_on in listen.items() if is_on),
        MASTER="on" if workload.workers > 1 else "off",
        WORKERS=workload.workers,
    )


def haproxy(stage: Stage, program: Path) -> Server:
    config = "haproxy-splice.cfg" if stage.workload.kind == "bulk" else "haproxy.cfg"
    return stage.start_proxy([program, "-db", "-f", config], {}, [config])


def traefik(stage: Stage, program: Path) -> Server:
    return stage.start_proxy([program, "--configFile=traefik.yml"], {}, ["traefik.yml", "traefik-routes.yml"])


def caddy(stage: Stage, program: Path) -> Server:
    return stage.start_proxy([program, "run", "--config", "Caddyfile"], {}, ["Caddyfile"])


START_PEER = {"nginx": nginx, "HAProxy": haproxy, "Traefik": traefik, "Caddy": caddy}
