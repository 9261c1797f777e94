"""What Linux says about the machine and its processes."""

import os
import platform
import re
import time
from pathlib import Path

PROC = Path("/proc")
TICKS = os.sysconf("SC_CLK_TCK")


def family(pid: int) -> list[int]:
    """A process and its children, which for nginx are the workers."""
    children = (PROC / f"{pid}/task/{pid}/children").read_text()
    return [pid, *map(int, children.split())]


def cpu_seconds(pid: int) -> float:
    """User and system time of all the threads of a process and of its children."""
    # The ID that clock_getcpuclockid(3) gives. That clock counts nanoseconds, where /proc counts 10 ms.
    return sum(time.clock_gettime(~member << 3 | 2) for member in family(pid))


def rss_kib(pid: int) -> int:
    return sum(int(value(PROC / f"{member}/smaps_rollup", "Rss").split()[0]) for member in family(pid))


def busy_seconds() -> float:
    """Time that all cores together were busy or stolen."""
    user, nice, system, _idle, _iowait, irq, softirq, steal = map(int, (PROC / "stat").read_text().split()[1:9])
    return (user + nice + system + irq + softirq + steal) / TICKS


def hardware() -> str:
    gib = int(value(PROC / "meminfo", "MemTotal").split()[0]) / 2**20
    cpu = value(PROC / "cpuinfo", "model name") or platform.machine()
    kernel = platform.release().partition("-")[0]
    return f"{len(os.sched_getaffinity(0))} CPUs ({cpu}), {gib:.0f} GiB, Linux {kernel}"


def value(path: Path, name: str) -> str:
    """From a file of `name: value` lines."""
    line = re.search(rf"^{name}\s*:\s*(.*)", path.read_text(), re.MULTILINE)
    return line[1] if line else ""
