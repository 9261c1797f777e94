"""Every workload. README.md says what each one does."""

from dataclasses import replace

from .model import NGINX, PEERS, Baseline, Group, Workload

ONE_BOX = "load --connections 64"
MANY_BOXES = f"{ONE_BOX} --boxes 1000"
SLOW_API = "--access-latency-us 2000 --access-capacity 8"
PAGE_API = "--access-latency-us 20000 --access-capacity 32"
WEBSOCKET_SETUP = "ping --connections 16 --reconnect true"
TRACING = {"OTEL_TRACING_ENABLED": "true", "OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:@API_PORT@"}
CALLS = ("calls_per_request",)
# HAProxy asks no API, so a slow one says nothing about it.
AUTHORIZING = (NGINX, "Traefik", "Caddy")

MAIN = (
    Workload("one-box", "One busy box", "cpu_us", ONE_BOX, also=CALLS, peers=PEERS),
    Workload("many-boxes", "1,000 boxes", "cpu_us", MANY_BOXES, also=CALLS, peers=PEERS),
    Workload("latency", "One request at a time", "p50_us", "load --connections 1"),
    Workload("slow-api-64", "Slow API, 64 connections", "rps", ONE_BOX, SLOW_API, CALLS, AUTHORIZING),
    Workload("slow-api-256", "Slow API, 256 connections", "rps", "load --connections 256", SLOW_API, CALLS),
    Workload("large", "1 MiB responses", "cpu_us", "load --connections 8 --body 1m", nginx_buffer="256k"),
    Workload("bulk", "Bulk tunnel", "cpu_s_per_gib", "bulk", also=("gib_per_s",), peers=PEERS, nginx_buffer="256k"),
    Workload("idle", "5,000 idle tunnels", "kib_per_tunnel", "idle --connections 5000", peers=PEERS),
)

PRIVATE = tuple(
    Workload(kind, f"By {kind}", "cpu_us", ONE_BOX, also=CALLS, credential=kind, baseline=Baseline("public"), rounds=n)
    for kind, n in [("cookie", 9), ("token", 5), ("bearer", 5)]
)

PROTOCOLS = (
    Workload("tls", "TLS, keep-alive", "cpu_us", ONE_BOX, tls=True),
    Workload("tls-handshake", "TLS, new handshake", "cpu_us", "load --connections 16 --reconnect true", tls=True),
    Workload("http2", "HTTP/2 over TLS", "cpu_us", "streams --connections 4 --streams 16", tls=True),
    Workload("new-connection", "New connection", "cpu_us", f"{ONE_BOX} --reconnect true"),
    Workload("upload", "1 MiB uploads", "cpu_us", "load --connections 8 --body upload", nginx_buffer="256k"),
    Workload("websocket", "Small WebSocket messages", "cpu_us", "ping --connections 64", counts="echo"),
    Workload("websocket-setup", "WebSocket set-up", "cpu_us", WEBSOCKET_SETUP, counts="tunnel"),
    Workload(
        "connect-setup",
        "CONNECT (nginx: WebSocket)",
        "cpu_us",
        f"{WEBSOCKET_SETUP} --via connect",
        counts="tunnel",
        peer_client=WEBSOCKET_SETUP,
    ),
)

FEATURES = (
    Workload(
        "page",
        "1,500-file page, 20 ms API",
        "p50_ms",
        "page --files 1500",
        PAGE_API,
        CALLS,
        counts="page",
        tls=True,
        rounds=3,
    ),
    Workload(
        "wake", "Wake, from listen to first byte", "p50_ms", "wake --api-port @API_PORT@", also=("p95_ms",), peers=()
    ),
    Workload(
        "tracing",
        "Tracing on (nginx: none)",
        "cpu_us",
        ONE_BOX,
        also=("spans_per_request",),
        env=TRACING,
        must_count="spans_per_request",
        baseline=Baseline("tracing off", {}),
    ),
    Workload(
        "api-http2",
        "1,000 boxes, HTTP/2 to the API",
        "cpu_us",
        MANY_BOXES,
        env={"BOXLITE_API_H2C": "true"},
        must_count="http2_calls_per_request",
        baseline=Baseline("HTTP/1.1 to the API", {}),
    ),
)

GROWTH = (
    Workload(
        "10000-boxes",
        "10,000 boxes",
        "cpu_us",
        f"{ONE_BOX} --boxes 10000",
        also=("dials_per_request", "rss_mib"),
        warm_seconds=3,
    ),
    Workload("640-connections", "640 connections", "cpu_us", "load --connections 640", also=("rss_mib",)),
    Workload(
        "two-workers",
        "Two workers",
        "cpu_us",
        ONE_BOX,
        also=("rps",),
        workers=2,
        baseline=Baseline("one worker", {"WORKER_THREADS": "1"}),
    ),
    Workload(
        "fixed-rate",
        "5,000 requests a second",
        "p99_us",
        "paced --rate 5000 --boxes 1000",
        also=("p50_us", "cpu_us"),
        warm_seconds=1,
    ),
)

GROUPS = (
    Group("main", "Main paths", tuple(replace(each, rounds=9, seconds=1.5, warm_seconds=1) for each in MAIN)),
    Group("private", "Private previews", PRIVATE),
    Group("protocols", "Protocols", PROTOCOLS),
    Group("features", "Pages, tracing and the API", FEATURES),
    Group("growth", "Growth", GROWTH),
)
WORKLOADS = {workload.name: workload for group in GROUPS for workload in group.workloads}
