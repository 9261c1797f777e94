"""Markdown tables, and splicing them between the markers of a page."""

import re
from collections.abc import Sequence

from .model import BOXGATE, METRICS, NGINX, PEERS, Group, Workload, digits
from .results import Result, Results
from .workloads import GROUPS, WORKLOADS

BOX_API = "box-api"
MISSING = "–"


def splice(page: str, results: Results) -> str:
    """Replaces what stands between `<!-- bench:NAME -->` and `<!-- /bench:NAME -->`. A page may leave a pair out."""
    blocks = {group.name: group_table(group, results) for group in GROUPS}
    blocks |= {"setup": setup_table(results), "peers": peers_table(results)}
    blocks[BOX_API] = f"```text\n{results[BOX_API].text}```\n" if BOX_API in results else ""
    marked = r"(<!-- bench:([\w-]+) -->).*?(<!-- /bench:\2 -->)"

    def refill(found: re.Match[str]) -> str:
        return f"{found[1]}\n{blocks[found[2]]}{found[3]}" if found[2] in blocks else found[0]

    return re.sub(marked, refill, page, flags=re.DOTALL)


def table(head: Sequence[str], alignment: str, rows: Sequence[Sequence[str]]) -> str:
    rule = ["--:" if side == "r" else "---" for side in alignment]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [head, rule, *rows]) if rows else ""


def group_table(group: Group, results: Results) -> str:
    rows = [row(workload, results[workload.name]) for workload in group.workloads if workload.name in results]
    return table(["Workload", "Measure", BOXGATE, NGINX, "Advantage (range)", "Also"], "llrrrl", rows)


def row(workload: Workload, result: Result) -> list[str]:
    metric = METRICS[workload.metric]
    values = [
        metric.show(result.median(name, workload.metric)) if name in result.contenders else MISSING
        for name in (BOXGATE, NGINX)
    ]
    ratio = str(result.advantage(BOXGATE, workload.metric) or MISSING)
    return [
        f"`{workload.name}`: {workload.title}",
        workload.label(),
        *values,
        ratio,
        "; ".join(notes(workload, result)),
    ]


def notes(workload: Workload, result: Result) -> list[str]:
    found = []
    if workload.baseline and (cost := result.advantage(workload.baseline.name, workload.metric, over=BOXGATE)):
        found.append(f"**{cost.median - 1:+.0%}** CPU against {workload.baseline.name}")
    for name in workload.also:
        metric = METRICS[name]
        note = f"{workload.label(name)} {metric.show(result.median(BOXGATE, name))}"
        if NGINX in result.contenders and name != workload.must_count:
            note += f" (nginx {metric.show(result.median(NGINX, name))})"
        found.append(note)
    return found


def peers_table(results: Results) -> str:
    """Each cell has the peer's figure, and Boxgate's advantage over it."""
    peers = [peer for peer in PEERS if peer != NGINX]

    def cell(result: Result, peer: str, metric: str) -> str:
        ratio = result.advantage(BOXGATE, metric, over=peer)
        return f"{METRICS[metric].show(result.median(peer, metric))} ({digits(ratio.median)}×)" if ratio else MISSING

    rows = [
        [f"`{name}`", workload.label(), *(cell(results[name], peer, workload.metric) for peer in peers)]
        for name, workload in WORKLOADS.items()
        if name in results and set(peers) & set(results[name].contenders)
    ]
    head = [f"{peer}, with no access check" if peer == "HAProxy" else peer for peer in peers]
    return table(["Workload", "Measure (and Boxgate's advantage)", *head], "llrrr", rows)


def setup_table(results: Results) -> str:
    """One row for each day and machine that the results come from."""
    runs: dict[tuple[str, str], list[str]] = {}
    for name, result in results.items():
        runs.setdefault((result.date, result.hardware), []).append(name)
    rows = []
    for (date, hardware), names in sorted(runs.items()):
        versions = sorted({version for name in names for version in results[name].versions}, key=str.lower)
        covered = "all" if len(runs) == 1 else ", ".join(f"`{name}`" for name in names)
        rows.append([date, hardware, ", ".join(versions), covered])
    return table(["Date", "Hardware", "Versions", "Workloads"], "llll", rows)
