"""Draws each workload's ratio to nginx as a bar on a logarithmic scale."""

import math
from dataclasses import dataclass
from html import escape

from .model import BOXGATE, Workload, digits
from .results import TIE, Ratio, Result, Results
from .workloads import GROUPS

WIDTH, MARGIN = 880, 28
MEASURE_LEFT, PLOT_LEFT, PLOT_RIGHT = 262, 402, 784
TOP, ROW, HEADING = 122, 23, 34
# Each peer's mark, drawn around its point.
MARKS = {
    "HAProxy": "m0-4.5 4.5 4.5-4.5 4.5-4.5-4.5z",
    "Traefik": "m0-4.2 4.4 7.6h-8.8z",
    "Caddy": "m-3.3-3.3h6.6v6.6h-6.6z",
}
# The chart has its own background, so it is legible even where the page's scheme is not the system's.
STYLE = """
text { font: 13px system-ui, -apple-system, "Segoe UI", Helvetica, Arial, sans-serif; fill: #1f2328 }
.card { fill: #fff; stroke: #d8dee4 }
.title { font-size: 20px; font-weight: 650 }
.strong { font-weight: 650 }
.quiet { font-size: 12px; fill: #656d76 }
.middle { text-anchor: middle }
.end { text-anchor: end }
.stripe { fill: #8c959f; opacity: .08 }
.grid { stroke: #8c959f; opacity: .25 }
.line { stroke: #1f2328; opacity: .65 }
.mark { fill: #fff; stroke: #424a53; stroke-width: 1.2; stroke-linejoin: round }
.ahead { fill: #0f9488 } .level { fill: #7d8590 } .behind { fill: #dd5f14 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 }
  .card { fill: #0d1117; stroke: #30363d }
  .quiet { fill: #9198a1 }
  .line { stroke: #e6edf3 }
  .mark { fill: #0d1117; stroke: #c9d1d9 }
  .ahead { fill: #2bbfae } .level { fill: #9198a1 } .behind { fill: #f0883e }
}
"""


@dataclass(frozen=True)
class Row:
    workload: Workload
    ratio: Ratio
    peers: dict[str, float]


@dataclass(frozen=True)
class Scale:
    """From 2**low to 2**high."""

    low: int
    high: int

    def x(self, ratio: float) -> float:
        share = (math.log2(ratio) - self.low) / (self.high - self.low)
        return round(PLOT_LEFT + min(max(share, 0), 1) * (PLOT_RIGHT - PLOT_LEFT), 1)


def draw(results: Results) -> str:
    sections = {
        group.title: [row for each in group.workloads if (row := row_of(each, results.get(each.name)))]
        for group in GROUPS
    }
    sections = {title: rows for title, rows in sections.items() if rows}
    values = [value for rows in sections.values() for row in rows for value in (row.ratio.median, *row.peers.values())]
    scale = Scale(math.floor(math.log2(min([0.5, *values]))), math.ceil(math.log2(max([2, *values]))))

    body, y = [], TOP
    for title, rows in sections.items():
        body.append(text(MARGIN, y + HEADING - 9, title, "strong"))
        y += HEADING
        for index, row in enumerate(rows):
            body += draw_row(row, y, scale, is_striped=index % 2 == 0)
            y += ROW
    height = y + 70
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}">',
        "<title>Boxgate's advantage over nginx, by workload</title>",
        f"<style>{STYLE}</style>",
        f'<rect class="card" x=".5" y=".5" width="{WIDTH - 1}" height="{height - 1}" rx="10"/>',
        text(MARGIN, 42, "Boxgate against nginx", "title"),
        text(MARGIN, 63, "Times better than nginx with auth_request: the median of paired rounds.", "quiet"),
        *legend(90),
        *axis(scale, y + 8),
        *body,
        text(MARGIN, height - 20, "; ".join(sorted({result.hardware for result in results.values()})), "quiet"),
        "</svg>",
    ]
    return "\n".join(parts) + "\n"


def row_of(workload: Workload, result: Result | None) -> Row | None:
    if not result or not (ratio := result.advantage(BOXGATE, workload.metric)):
        return None
    peers = {peer: theirs.median for peer in MARKS if (theirs := result.advantage(peer, workload.metric))}
    return Row(workload, ratio, peers)


def draw_row(row: Row, top: int, scale: Scale, is_striped: bool) -> list[str]:
    ratio, y = row.ratio, top + ROW / 2
    left, right = sorted([scale.x(1), scale.x(ratio.median)])
    return [
        *([box(MARGIN - 8, y, WIDTH - 2 * MARGIN + 16, ROW, "stripe")] if is_striped else []),
        text(MARGIN, y + 4.5, row.workload.title),
        text(MEASURE_LEFT, y + 4.5, row.workload.label(), "quiet"),
        box(left, y, max(right - left, 2), 13, ratio.verdict),
        *([whisker(scale.x(ratio.low), scale.x(ratio.high), y)] if ratio.low != ratio.high else []),
        *(mark(peer, scale.x(value), y) for peer, value in row.peers.items()),
        text(WIDTH - MARGIN, y + 4.5, f"{digits(ratio.median)}×", f"strong end {ratio.verdict}"),
    ]


def axis(scale: Scale, bottom: int) -> list[str]:
    parts = []
    for power in range(scale.low, scale.high + 1):
        x = scale.x(2**power)
        label = "nginx" if power == 0 else f"{2**power}×" if power > 0 else f"1/{2**-power}"
        parts.append(f'<path class="{"grid" if power else "line"}" d="M{x} {TOP + 8}V{bottom}"/>')
        parts += [text(x, y, label, "quiet middle" if power else "strong middle") for y in (TOP, bottom + 17)]
    return parts


def legend(y: int) -> list[str]:
    parts, x = [], MARGIN
    for verdict, label, width in [
        ("ahead", "Ahead", 78),
        ("level", f"Within {TIE - 1:.0%}", 98),
        ("behind", "Behind", 82),
    ]:
        parts += [box(x, y - 4, 12, 12, verdict), text(x + 18, y, label, "quiet")]
        x += width
    parts += [whisker(x, x + 18, y - 4), text(x + 25, y, "Range of rounds", "quiet")]
    x += 160
    for peer, label, width in [
        ("Traefik", "Traefik", 80),
        ("Caddy", "Caddy", 78),
        ("HAProxy", "HAProxy, with no access check", 0),
    ]:
        parts += [mark(peer, x, y - 4), text(x + 11, y, label, "quiet")]
        x += width
    return parts


def text(x: float, y: float, words: str, classes: str = "") -> str:
    return f'<text x="{x}" y="{y}" class="{classes}">{escape(words)}</text>'


def box(left: float, middle: float, width: float, height: float, classes: str) -> str:
    return (
        f'<rect class="{classes}" x="{left}" y="{middle - height / 2}" width="{width:.1f}" height="{height}" rx="2"/>'
    )


def whisker(left: float, right: float, y: float) -> str:
    return f'<path class="line" d="M{left} {y - 3}v6m0-3H{right}m0-3v6" fill="none"/>'


def mark(peer: str, x: float, y: float) -> str:
    return f'<path class="mark" d="M{x} {y}{MARKS[peer]}"/>'
