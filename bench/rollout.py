#!/usr/bin/env python3
"""Time a changed Secret until every replica has it, and weigh the controller.

cargo build --release
tests/cluster/with-node target/release bench/rollout.py
"""

import argparse
import base64
import json
import math
import random
import re
import statistics
import subprocess
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

CHART = Path(__file__).resolve().parent.parent / "charts" / "boxgate"
# Past the kubelet's own refresh.
GIVE_UP_SEC = 180


def run(command: str, stdin: object = None) -> str:
    text = "" if stdin is None else json.dumps(stdin)
    return subprocess.check_output(command.split(), input=text, text=True)


def secret(name: str, value: str, **annotations: str) -> dict[str, object]:
    metadata = {"name": name, "annotations": annotations}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": metadata,
        "stringData": {"value": value},
    }


def pods(component: str) -> list[Any]:
    listed = run(f"kubectl get pods -o json -l app.kubernetes.io/component={component}")
    return list(json.loads(listed)["items"])


def revision(address: str) -> str:
    with urllib.request.urlopen(f"http://{address}:9090/status", timeout=5) as response:
        return str(json.load(response)["revision"])


def install(unrelated: int, replicas: int) -> None:
    # As `kubectl apply` leaves them: with a copy of the data in the metadata.
    items = [secret(f"unrelated-{n}", "x" * 4096, copy="x" * 4096) for n in range(unrelated)]
    items.append(secret("oidc", "first"))
    run("kubectl create -f -", {"apiVersion": "v1", "kind": "List", "items": items})
    values = f"demo.enabled=true,image.repository=localhost/boxgate,image.tag=1,replicas={replicas}"
    run(f"helm install boxgate {CHART} --wait --set {values}")
    oidc = {"clientSecret": {"secretKeyRef": {"name": "oidc", "key": "value"}}}
    run(
        "kubectl patch ppc boxgate --type merge --patch-file /dev/stdin",
        {"spec": {"oidc": oidc}},
    )
    run("kubectl wait ppc/boxgate --for jsonpath={.status.observedGeneration}=2")
    run("kubectl wait ppc/boxgate --for condition=Ready")


def measure(label: str, changes: int, change: Callable[[int], None]) -> None:
    """Each time runs from before kubectl starts until the last replica reports a new revision."""
    addresses = [pod["status"]["podIP"] for pod in pods("proxy")]
    times = []
    for number in range(changes):
        # Out of step with every periodic loop.
        time.sleep(random.uniform(0.5, 1.5))
        old, start = revision(addresses[0]), time.monotonic()
        change(number)
        while any(revision(address) == old for address in addresses):
            if time.monotonic() - start > GIVE_UP_SEC:
                raise SystemExit(f"{label}: a change never arrived")
            time.sleep(0.02)
        times.append(time.monotonic() - start)
    if times:
        median, p95 = (
            statistics.median(times),
            sorted(times)[math.ceil(0.95 * changes) - 1],
        )
        print(f"{label}: median {median:.2f} s, p95 {p95:.2f} s, worst {max(times):.2f} s ({changes} changes)")


def change_input(number: int) -> None:
    run("kubectl replace -f -", secret("oidc", f"value-{number}"))


def change_mounted_file(number: int) -> None:
    live = json.loads(run("kubectl get secret boxgate-live -o json"))
    file = base64.b64decode(live["data"]["config.yaml"]).decode()
    live["stringData"] = {"config.yaml": re.sub("revision: .*", f"revision: plain-{number}", file)}
    run("kubectl replace -f -", live)


def controller_peak_mib() -> float:
    container = pods("controller")[0]["status"]["containerStatuses"][0]["containerID"].split("/")[-1]
    tasks = (line.split() for line in run("ctr --namespace k8s.io tasks list").splitlines())
    pid = next(task[1] for task in tasks if task[0] == container)
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--changes", type=int, default=40)
    parser.add_argument("--plain-changes", type=int, default=2, help="each takes over a minute")
    parser.add_argument("--unrelated-secrets", type=int, default=2000)
    parser.add_argument("--replicas", type=int, default=2)
    args = parser.parse_args()
    random.seed(1)

    install(args.unrelated_secrets, args.replicas)
    measure("with the controller", args.changes, change_input)
    print(f"controller: {controller_peak_mib():.1f} MiB resident at peak ({args.unrelated_secrets} unrelated Secrets)")
    run("kubectl delete deployment boxgate-controller --cascade=foreground")
    measure("plain mounted Secret", args.plain_changes, change_mounted_file)


if __name__ == "__main__":
    main()
