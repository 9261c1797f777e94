"""Runs a client against one proxy, once, and works out the metrics."""

import json
import resource
import subprocess
import time
from collections.abc import Sequence

from . import Failure, machine
from .checks import tell_rig
from .stage import Server, Stage

Metrics = dict[str, float]


def measure(stage: Stage, proxy: Server, client: Sequence[str], seconds: float) -> Metrics:
    arguments = [*client, "--port", str(proxy.port)]
    if stage.workload.tls:
        arguments += ["--tls", str(stage.certificate)]
    if stage.workload.kind == "idle":
        return measure_idle(stage, proxy, arguments)

    before = counters(stage, proxy)
    run = json.loads(finish(stage.start_client([*arguments, "--seconds", str(seconds)])))
    used = {name: value - before[name] for name, value in counters(stage, proxy).items()}
    if stage.workload.kind == "bulk":
        gib = run["bytes"] / 2**30
        metrics = {"gib_per_s": gib / run["seconds"], "cpu_s_per_gib": used["proxy"] / gib}
    else:
        metrics = request_metrics(stage, run, used)
    return metrics | {
        "rss_mib": machine.rss_kib(proxy.pid) / 1024,
        # In cores. Near 1, the rig was a bottleneck; well above 0, other work disturbed the run.
        "rig_load": used["rig"] / used["clock"],
        "other_load": (used["machine"] - used["rig"] - used["proxy"]) / used["clock"],
    }


def request_metrics(stage: Stage, run: Metrics, used: Metrics) -> Metrics:
    requests = run["requests"]
    unit, scale = ("ms", 1000) if stage.workload.metric.endswith("_ms") else ("us", 1)
    metrics = {
        "rps": requests / run["seconds"],
        "cpu_us": used["proxy"] / requests * 1e6,
        **{f"p{rank}_{unit}": run[f"p{rank}_us"] / scale for rank in (50, 95, 99)},
        "calls_per_request": used["access_calls"] / requests,
        "dials_per_request": (used["api_connections"] + used["guest_connections"]) / requests,
    }
    if name := stage.workload.must_count:
        metrics[name] = used[name.removesuffix("_per_request")] / requests
    return metrics


def measure_idle(stage: Stage, proxy: Server, arguments: Sequence[str]) -> Metrics:
    before = machine.rss_kib(proxy.pid)
    client = stage.start_client(arguments)
    assert client.stdout is not None
    opened = client.stdout.readline()
    time.sleep(1)
    grown = machine.rss_kib(proxy.pid) - before
    finish(client)
    return {"kib_per_tunnel": grown / json.loads(opened)["connections"], "base_mib": before / 1024}


def counters(stage: Stage, proxy: Server) -> Metrics:
    clients = resource.getrusage(resource.RUSAGE_CHILDREN)
    return {
        **json.loads(tell_rig(stage, "stats")),
        "proxy": machine.cpu_seconds(proxy.pid),
        "rig": machine.cpu_seconds(stage.rig.pid) + clients.ru_utime + clients.ru_stime,
        "clock": time.monotonic(),
        "machine": machine.busy_seconds(),
    }


def finish(client: subprocess.Popen[str]) -> str:
    output, errors = client.communicate()
    if client.returncode != 0:
        raise Failure(errors.strip() or f"the client ended with status {client.returncode}")
    return output
