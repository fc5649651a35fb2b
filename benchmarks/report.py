"""Results as Markdown tables, and as the chart in the docs."""

import os
import platform
import re
from html import escape
from pathlib import Path

from benchmarks.harness import Row


def hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores ({model[1] if model else platform.machine()}), "
        f"{memory:.0f} GiB of memory, Linux, Python {platform.python_version()}"
    )


def markdown(rows: list[Row]) -> str:
    def shown(cell: object) -> str:
        if isinstance(cell, int | float):
            return f"{cell:,.2f}" if isinstance(cell, float) else f"{cell:,}"
        return str(cell or "")

    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    lines = [headings, *([shown(row.get(heading)) for heading in headings] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def with_section(page: str, group: str, text: str) -> str:
    start, end = f"<!-- {group} -->\n", f"<!-- /{group} -->"
    return f"{page[: page.index(start)]}{start}{text}\n{page[page.index(end) :]}"


def chart(rows: list[Row]) -> str:
    """Bars of seconds, to one scale: for each piece of work, ours and then each peer's."""
    longest = max(row[side] for row in rows for side in ("Lake s", "Peer s"))
    parts, y = [], 4

    def text(x: float, words: str, style: str = "") -> None:
        parts.append(f'<text x="{x:.0f}" y="{y + 13}" {style}>{escape(words)}</text>')

    for work in dict.fromkeys(row["Work"] for row in rows):
        peers = [row for row in rows if row["Work"] == work]
        y += 12
        text(16, work.replace("`", ""), 'font-weight="bold"')
        y += 22
        bars = [("Lake Assets", peers[0]["Lake s"], "#1f6feb", "")]
        bars += [(r["Peer"], r["Peer s"], "#afb8c1", f", {r['Ratio']} as long") for r in peers]
        for name, seconds, colour, note in bars:
            width = 430 * seconds / longest
            text(16, name)
            parts.append(f'<rect x="150" y="{y}" width="{width:.0f}" height="17" fill="{colour}"/>')
            text(158 + width, f"{seconds:.1f} s{note}")
            y += 21
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{y + 14}" '
            'font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#1f2328">',
            "<title>Seconds for each piece of work; shorter is better</title>",
            f'<rect width="760" height="{y + 14}" fill="#ffffff"/>',
            *parts,
            "</svg>\n",
        ]
    )
