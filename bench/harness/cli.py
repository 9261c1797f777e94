"""Runs the chosen workloads, prints their results and updates the docs."""

import datetime
import resource
import signal
import sys
import time
from dataclasses import replace
from pathlib import Path

from . import Failure, chart, contest, machine, programs, tables
from .contest import Lineup
from .model import BOXGATE, Workload, digits
from .options import Options, parse
from .results import Result, Results
from .tables import BOX_API
from .workloads import WORKLOADS

# In cores: more work than this beside the benchmark earns a warning.
DISTURBED = 0.25


def main() -> None:
    options = parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        results = Results.load(options.out / "performance.json")
        if options.redraw:
            publish(results, options.out)
        else:
            run_all(options, results)
    except Failure as failure:
        sys.exit(f"bench/run: {failure}")
    except KeyboardInterrupt:
        sys.exit("bench/run: interrupted")


def run_all(options: Options, results: Results) -> None:
    """A workload that fails is not saved, and does not stop the others."""
    lineup = assemble(options)
    versions = {name: programs.version(name, path) for name, path in {BOXGATE: lineup.boxgate, **lineup.peers}.items()}
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    started, failed = time.monotonic(), []
    for name in options.workloads:
        print(f"[{time.monotonic() - started:3.0f} s] {name}", flush=True)
        result = Result(datetime.datetime.now(datetime.UTC).date().isoformat(), machine.hardware(), [versions[BOXGATE]])
        try:
            if name == BOX_API:
                result = replace(result, text=run_box_api(lineup.boxgate, options.rounds))
                print(result.text, end="")
            else:
                workload = shortened(WORKLOADS[name], options)
                contenders = contest.run(workload, lineup)
                used = [version for program, version in versions.items() if program in contenders]
                result = replace(result, seconds=workload.seconds, contenders=contenders, versions=used)
                describe(workload, result)
        except Failure as failure:
            print(f"  FAILED: {failure}", flush=True)
            failed.append(name)
            continue
        if not options.no_save:
            results[name] = result
            publish(results, options.out)
    print(
        f"[{time.monotonic() - started:3.0f} s] done" + ("" if options.no_save else f"; results are in {options.out}")
    )
    if failed:
        raise Failure(f"failed: {' '.join(failed)}")


def assemble(options: Options) -> Lineup:
    needed = {peer for name in options.workloads if name in WORKLOADS for peer in WORKLOADS[name].peers}
    peers = {peer: programs.find(peer.lower()) for peer in options.peers if peer in needed}
    rig = programs.build(programs.BENCH / "rig", "rig")
    boxgate = options.proxy.absolute() if options.proxy else programs.build(programs.ROOT, "boxgate")
    return Lineup(rig, boxgate, peers, dict(options.env))


def shortened(workload: Workload, options: Options) -> Workload:
    # Alone, Boxgate has nothing to be paired with, and one round suits a profiler.
    rounds = options.rounds or (workload.rounds if options.peers else 1)
    seconds = options.seconds or workload.seconds
    warm_seconds = workload.warm_seconds * min(seconds / workload.seconds, 1)
    return replace(workload, rounds=rounds, seconds=seconds, warm_seconds=warm_seconds)


def run_box_api(boxgate: Path, rounds: int | None) -> str:
    programs.find("ssh-keygen")
    python, script = programs.python_with("cryptography"), programs.BENCH / "box_api.py"
    return programs.call(python, script, boxgate, "--rounds", str(rounds or 3), capture=True)


def describe(workload: Workload, result: Result) -> None:
    for name, series in result.contenders.items():
        print(f"  {name}:", *(f"{metric}={digits(result.median(name, metric))}" for metric in series))
    for name in result.contenders:
        if name != BOXGATE and (ratio := result.advantage(BOXGATE, workload.metric, over=name)):
            print(f"  => {workload.name}, {workload.label()}, advantage over {name}: {ratio}")
    if "other_load" in result.contenders[BOXGATE] and result.median(BOXGATE, "other_load") > DISTURBED:
        print("  warning: other work was running, so these figures are not to be trusted")


def publish(results: Results, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    results.save(folder / "performance.json")
    (folder / "performance.svg").write_text(chart.draw(results), encoding="utf-8")
    page = folder / "performance.md"
    source = page if page.exists() else programs.ROOT / "docs/performance.md"
    page.write_text(tables.splice(source.read_text(encoding="utf-8"), results), encoding="utf-8")
