"""Sets lacuna's times beside the strongest peer's: prints Markdown, and may draw a chart."""

import argparse
import html
import math
import re
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from timing import fastest


@dataclass(frozen=True)
class Row:
    workload: str
    ours_ms: float
    peer_ms: float
    peer: str

    @property
    def ratio(self) -> float:
        return self.peer_ms / self.ours_ms

    @property
    def library(self) -> str:
        return re.split("[:,]", self.peer)[0]


# A workload belongs to the first group whose expression matches its name.
GROUPS = {
    "Products": r"spmm|sddmm|attention k=|gcn|^pruned",
    "Other sparse ops": r"^(small|large|sum nnz|to_|spgemm)",
    "Dense ops": "",
}
HEADLINES = {
    "Sparse by dense product on the large graph, forward": r"^large spmm.* fwd$",
    "The same with both gradients": r"^large spmm.*bwd",
    "Sparse softmax there, forward and backward": r"^large softmax",
    "Attention there, forward and backward": r"^large attention",
    "A GCN training step there": r"^large gcn",
    "A GAT training step there": r"^large gat",
}


def compare(ours: Path, peers: Path) -> list[Row]:
    theirs = fastest(peers)
    return [Row(name, r.ms, *theirs[name]) for name, r in fastest(ours).items() if name in theirs]


def grouped(rows: list[Row]) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {title: [] for title in GROUPS}
    for row in rows:
        groups[next(t for t in GROUPS if re.search(GROUPS[t], row.workload))].append(row)
    return {title: members for title, members in groups.items() if members}


def figure(number: float, digits: int = 2) -> str:
    """At least `digits` significant digits, without an exponent."""
    exponent = math.floor(math.log10(float(f"{number:.{digits}g}")))
    return f"{number:.{max(digits - 1 - exponent, 0)}f}"


def mean_of(rows: list[Row]) -> str:
    return figure(geometric_mean(row.ratio for row in rows))


def range_of(rows: list[Row]) -> str:
    ratios = [row.ratio for row in rows]
    return " to ".join(dict.fromkeys([figure(min(ratios)), figure(max(ratios))]))


def libraries_of(rows: list[Row]) -> str:
    return ", ".join(sorted({row.library for row in rows}))


def headlines(rows: list[Row]) -> list[str]:
    lines = ["| Workload | Times faster | Strongest peer |", "|---|--:|---|"]
    for title, expression in HEADLINES.items():
        if chosen := [row for row in rows if re.search(expression, row.workload)]:
            lines.append(f"| {title} | {range_of(chosen)} | {libraries_of(chosen)} |")
    for title, members in grouped(rows).items():
        name = f"{title}: geometric mean of {len(members)}, from {range_of(members)}"
        lines.append(f"| {name} | {mean_of(members)} | {libraries_of(members)} |")
    slower = sum(row.ratio < 1 for row in rows)
    return [*lines, "", f"lacuna is slower on {slower} of the {len(rows)} workloads."]


def markdown(rows: list[Row], machine: str) -> str:
    lines = ["## Summary", "", f"Measured on {machine}.", "", *headlines(rows)]
    for title, members in grouped(rows).items():
        lines += ["", f"## {title}", "", f"The geometric mean is {mean_of(members)}.", ""]
        lines += ["| Workload | lacuna, ms | Peer, ms | Ratio | Strongest peer |"]
        lines += ["|---|--:|--:|--:|---|"]
        for row in members:
            numbers = figure(row.ours_ms, 3), figure(row.peer_ms, 3), figure(row.ratio)
            lines.append(f"| {' | '.join([row.workload, *numbers, row.peer])} |")
    return "\n".join(lines) + "\n"


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{html.escape(content)}</text>'


def chart(rows: list[Row], machine: str) -> str:
    """An SVG picture with a panel of bars for each group, all on one logarithmic scale."""
    names, bars, gap, pitch, top = 222, 125, 28, 15, 84
    groups = grouped(rows)
    low = min(1, *(row.ratio for row in rows)) / 1.1
    high = max(2, *(row.ratio for row in rows))
    panel = names + bars + gap
    width = max(panel * len(groups), 2 * panel)
    height = top + pitch * max(map(len, groups.values())) + 28

    parts = [
        f'<rect width="{width}" height="{height}" fill="white"/>',
        text(10, 22, "How many times faster lacuna is than the strongest peer", 'font-size="15"'),
        text(10, 41, f"{machine}. Peers: {libraries_of(rows)}.", 'fill="#555"'),
    ]
    for column, (title, members) in enumerate(groups.items()):
        left, bottom = column * panel, top + pitch * len(members)

        def x_of(ratio: float, start: int = left + names) -> float:
            return start + bars * math.log(ratio / low) / math.log(high / low)

        heading = f"{title}: geometric mean {mean_of(members)}"
        parts.append(text(left + 10, top - 12, heading, 'font-size="13" font-weight="bold"'))
        for tick in (t for t in (0.1, 0.3, 1, 3, 10, 30, 100, 1000) if low <= t <= high):
            colour = "#555" if tick == 1 else "#e2e2e2"
            parts.append(f'<path d="M{x_of(tick):.1f} {top}V{bottom}" stroke="{colour}"/>')
            parts.append(text(x_of(tick), bottom + 14, f"{tick:g}", 'text-anchor="middle"'))
        for place, row in enumerate(sorted(members, key=lambda row: -row.ratio)):
            y = top + pitch * place
            start, end = sorted([x_of(1), x_of(row.ratio)])
            colour = "#3b6ea5" if row.ratio >= 1 else "#c8642d"
            parts += [
                text(left + names - 5, y + 11, row.workload, 'text-anchor="end"'),
                f'<path d="M{start:.1f} {y + 2}H{end:.1f}v11H{start:.1f}z" fill="{colour}"/>',
                text(end + 3, y + 11, figure(row.ratio)),
            ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'height="{height}" font-family="Helvetica, Arial, sans-serif" font-size="11">'
    )
    return "\n".join([opening, *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ours", type=Path, help="lacuna's results")
    parser.add_argument("peers", type=Path, help="the peers' results")
    parser.add_argument("--machine", default="this machine", help="where they were measured")
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    options = parser.parse_args()
    rows = compare(options.ours, options.peers)
    if not rows:
        parser.error("the two files have no workload in common")
    print(markdown(rows, options.machine), end="")
    if options.chart:
        options.chart.write_text(chart(rows, options.machine))


if __name__ == "__main__":
    main()
