"""Runs one workload: every contender is checked and warmed, and then they take turns."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from . import Failure, checks, proxies
from .checks import Visitor
from .measure import measure
from .model import BOXGATE, NGINX, Series, Workload
from .stage import Stage

# For the peers other than nginx, whose distance from it is far greater than the noise.
FEWER_ROUNDS = 3


@dataclass(frozen=True)
class Lineup:
    rig: Path
    boxgate: Path
    peers: Mapping[str, Path]
    env: Mapping[str, str]  # for Boxgate


@dataclass(frozen=True)
class Contender:
    name: str
    visitor: Visitor
    client: str
    rounds: int

    def measure(self, seconds: float) -> dict[str, float]:
        stage = self.visitor.stage
        arguments = stage.fill(self.client).split()
        for name, value in self.visitor.credential.items():
            arguments += ["--private", "true", "--header", f"{name}: {value}"]
        with self.blamed():
            return measure(stage, self.visitor.proxy, arguments, seconds)

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            log = self.visitor.proxy.log.read_text().splitlines()[-5:]
            raise Failure("\n".join([f"{self.name}: {failure}", *log])) from failure


def run(workload: Workload, lineup: Lineup) -> dict[str, Series]:
    # Memory is measured once: a second round would reuse what the first freed.
    is_once = workload.kind == "idle"
    with Stage(workload, lineup.rig) as stage:
        stage.start_rig()
        contenders = start_contenders(stage, lineup)
        for contender in contenders:
            with contender.blamed():
                checks.wait_until_serving(contender.visitor)
                if contender.name != "HAProxy":
                    checks.check_revocation(contender.visitor)
            if not is_once:
                contender.measure(workload.warm_seconds)
        print(f"  measuring; Boxgate's pid is {contenders[0].visitor.proxy.pid}", flush=True)
        results: dict[str, Series] = {contender.name: {} for contender in contenders}
        for turn in range(1 if is_once else workload.rounds):
            for contender in contenders if turn % 2 else reversed(contenders):
                if turn < contender.rounds:
                    for metric, value in contender.measure(workload.seconds).items():
                        results[contender.name].setdefault(metric, []).append(float(f"{value:.5g}"))
    if workload.must_count and not any(results[BOXGATE][workload.must_count]):
        raise Failure(f"{workload.must_count} is zero, so {', '.join(workload.env)} had no effect")
    return results


def start_contenders(stage: Stage, lineup: Lineup) -> list[Contender]:
    """Boxgate comes first."""
    workload = stage.workload
    boxgate = proxies.boxgate(stage, lineup.boxgate, {**lineup.env, **workload.env})
    is_private = workload.credential is not None
    credential = checks.credential(stage, boxgate, workload.credential) if workload.credential else {}
    contenders = [Contender(BOXGATE, Visitor(stage, boxgate, is_private, credential), workload.client, workload.rounds)]

    if (baseline := workload.baseline) and lineup.peers:
        if baseline.env is not None:
            boxgate = proxies.boxgate(stage, lineup.boxgate, {**lineup.env, **baseline.env})
        contenders.append(Contender(baseline.name, Visitor(stage, boxgate), workload.client, workload.rounds))

    for name in workload.peers:
        if name in lineup.peers:
            visitor = Visitor(stage, proxies.START_PEER[name](stage, lineup.peers[name]), is_private, credential)
            rounds = workload.rounds if name == NGINX else FEWER_ROUNDS
            contenders.append(Contender(name, visitor, workload.peer_client or workload.client, rounds))
    return contenders
