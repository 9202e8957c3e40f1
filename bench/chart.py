"""The chart of docs/performance.md. It has dots, as a bar has no length on a log axis."""

from __future__ import annotations

import statistics
import textwrap
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from results import COMMON, Result, find
from tables import number

STYLES = {
    "tokdraw": {"color": "#0072b2", "marker": "o"},
    "llama.cpp": {"color": "#d55e00", "marker": "s"},
    "transformers": {"color": "#555555", "marker": "D"},
}
# Each contender's figures lie on another side of its dots, so that close dots stay readable.
FIGURE_PLACES = {
    "tokdraw": ((6, 0), "left"),
    "llama.cpp": ((0, 8), "center"),
    "transformers": ((0, -10), "center"),
}


def draw_panel(axes: Any, title: str, results: list[Result]) -> None:
    floor = statistics.median(r.median("floor") for r in results)
    axes.axvline(floor, color="#009e73", linestyle="--", linewidth=1, label="reading the row")
    for name, style in STYLES.items():
        points = [(r.median(name), y) for y, r in enumerate(results) if name in r.contenders]
        axes.plot(*zip(*points, strict=True), linestyle="", markersize=5.5, label=name, **style)
        offset, align = FIGURE_PLACES[name]
        place = {"xytext": offset, "textcoords": "offset points", "ha": align, "va": "center"}
        for point in points:
            axes.annotate(number(point[0]), point, fontsize=7.5, color=style["color"], **place)
    axes.set_title(title, fontsize=10, loc="left")
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.margins(x=0.08)
    axes.set_xlabel("microseconds a token, median (log scale; left is faster)")
    axes.grid(axis="y", color="#e6e6e6")
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)


def draw(results: list[Result], machine: str, path: Path) -> None:
    with matplotlib.rc_context({"font.size": 9, "svg.hashsalt": "tokdraw"}):
        figure = Figure(figsize=(10.5, 5.4), layout="constrained")
        panels = figure.subplots(1, 2, sharex=True, sharey=True)
        for axes, shape in zip(panels, ("peaked", "flat"), strict=True):
            found = [find(results, setting=setting, rows=shape) for setting in COMMON]
            draw_panel(axes, f"Synthetic {shape} rows of {found[0].columns:,} f32 logits", found)
        panels[0].set_yticks(range(len(COMMON)), COMMON.values())
        panels[0].set_ylim(len(COMMON) - 0.4, -0.6)
        legend = panels[0].get_legend_handles_labels()
        figure.legend(*legend, loc="outside upper center", ncols=4, frameon=False)
        figure.supxlabel(textwrap.fill(machine, 150), fontsize=7.5, color="#555555")
        figure.savefig(path, metadata={"Date": None, "Creator": None})
