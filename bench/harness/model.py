"""What a workload is made of, and what can be measured."""

from collections.abc import Mapping
from dataclasses import dataclass, field

BOXGATE = "Boxgate"
NGINX = "nginx"
PEERS = (NGINX, "HAProxy", "Traefik", "Caddy")

# One contender's values: for each metric, one value a round.
Series = dict[str, list[float]]


@dataclass(frozen=True)
class Metric:
    label: str  # {} stands for what the workload counts
    unit: str
    scale: float = 1
    higher_is_better: bool = False

    def show(self, value: float) -> str:
        return f"{digits(value * self.scale)} {self.unit}".rstrip()


def digits(value: float) -> str:
    """About three significant digits, with no exponent."""
    return f"{value:,.{0 if value >= 100 or value == 0 else 1 if value >= 10 else 2}f}"


METRICS = {
    "cpu_us": Metric("CPU per {}", "µs"),
    "rps": Metric("requests a second", "", higher_is_better=True),
    "p50_us": Metric("median latency", "µs"),
    "p95_us": Metric("p95 latency", "µs"),
    "p99_us": Metric("p99 latency", "µs"),
    "p50_ms": Metric("median time", "ms"),
    "p95_ms": Metric("p95 time", "ms"),
    "cpu_s_per_gib": Metric("CPU per GiB", "ms", 1000),
    "gib_per_s": Metric("throughput", "GiB/s", higher_is_better=True),
    "kib_per_tunnel": Metric("memory per tunnel", "KiB"),
    "rss_mib": Metric("memory", "MiB"),
    "calls_per_request": Metric("access calls per {}", ""),
    "dials_per_request": Metric("dials per {}", ""),
    "spans_per_request": Metric("spans sent per {}", ""),
}


@dataclass(frozen=True)
class Baseline:
    """Boxgate again with one thing changed, which prices that thing."""

    name: str
    # Its own settings, and so its own process. With None it is the same process.
    env: Mapping[str, str] | None = None


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    metric: str  # what the ratio compares
    client: str  # arguments of the rig's client
    api: str = ""  # arguments of the rig's servers
    also: tuple[str, ...] = ()  # further metrics to report
    peers: tuple[str, ...] = (NGINX,)
    counts: str = "request"
    peer_client: str | None = None  # where a peer cannot do what Boxgate does
    nginx_buffer: str = "4k"  # nginx's default; raised where bulk bytes move
    tls: bool = False
    workers: int = 1
    credential: str | None = None  # makes the preview private
    env: Mapping[str, str] = field(default_factory=dict)  # for Boxgate; @NAME@ is filled in
    must_count: str | None = None  # a metric that is zero only if `env` had no effect
    baseline: Baseline | None = None
    rounds: int = 5
    seconds: float = 1
    warm_seconds: float = 0.5

    @property
    def kind(self) -> str:
        return self.client.split()[0]

    def label(self, metric: str | None = None) -> str:
        return METRICS[metric or self.metric].label.format(self.counts)


@dataclass(frozen=True)
class Group:
    """One table in the docs, and one section of the chart."""

    name: str
    title: str
    workloads: tuple[Workload, ...]
