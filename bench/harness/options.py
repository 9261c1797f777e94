"""The command line."""

import argparse
from pathlib import Path

from .model import PEERS
from .programs import ROOT
from .tables import BOX_API
from .workloads import GROUPS, WORKLOADS

# What each name on the command line stands for.
NAMES = {name: [name] for name in [*WORKLOADS, BOX_API]}
NAMES |= {group.name: [workload.name for workload in group.workloads] for group in GROUPS}


class Options(argparse.Namespace):
    workloads: list[str]
    proxy: Path | None
    peers: list[str]
    rounds: int | None
    seconds: float | None
    env: list[tuple[str, str]]
    out: Path
    no_save: bool
    redraw: bool


def parse() -> Options:
    listing = [f"  {group.name}: {' '.join(NAMES[group.name])}" for group in GROUPS]
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description="Measure Boxgate beside nginx, HAProxy, Traefik and Caddy, and update the docs.",
        epilog="\n".join(["groups and their workloads:", *listing, f"  {BOX_API}"]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help="workloads or groups (default: all)")
    add("--proxy", type=Path, metavar="PATH", help="a release build of Boxgate, instead of building one")
    add("--peers", type=peers, default=list(PEERS), metavar="LIST", help="such as nginx,caddy; none saves nothing")
    add("--rounds", type=int, metavar="N", help="instead of each workload's own number")
    add("--seconds", type=float, metavar="S", help="for each proxy in each round")
    add("--env", type=setting, action="append", default=[], metavar="NAME=VALUE", help="for Boxgate; saves nothing")
    add("--out", type=Path, default=ROOT / "docs", metavar="DIR", help="for performance.{json,md,svg} (default: docs)")
    add("--no-save", action="store_true", help="only print the results")
    add("--redraw", action="store_true", help="measure nothing; write the tables and the chart again")
    options = parser.parse_intermixed_args(namespace=Options())

    if unknown := [name for name in options.workloads if name not in NAMES]:
        parser.error(f"no such workload: {', '.join(unknown)} (--help lists them)")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds is at least 1")
    if options.seconds is not None and not 0.1 <= options.seconds <= 3600:
        parser.error("--seconds is from 0.1 to 3600")
    options.workloads = list(dict.fromkeys(name for given in options.workloads or NAMES for name in NAMES[given]))
    # The docs state what Boxgate does with its default settings, beside nginx.
    options.no_save |= not options.peers or bool(options.env)
    return options


def peers(text: str) -> list[str]:
    """nginx comes with any other peer, since every ratio is to it."""
    if text == "none":
        return []
    names = {name.strip() for name in text.lower().split(",")}
    if unknown := names - {peer.lower() for peer in PEERS}:
        raise argparse.ArgumentTypeError(f"no such peer: {', '.join(unknown)} (there are {', '.join(PEERS)})")
    return [peer for peer in PEERS if peer.lower() in names | {"nginx"}]


def setting(text: str) -> tuple[str, str]:
    name, separator, value = text.partition("=")
    if not separator:
        raise argparse.ArgumentTypeError("expected NAME=VALUE")
    return name, value
