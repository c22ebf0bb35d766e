"""The share of flipped bits that each detector finds."""

from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure

from sweeps.report.style import COLOURS, add_legend, panels


def recall_figure(detectors: Mapping[str, Mapping[str, Any]]) -> Figure:
    figure, (axes,) = panels(1, width=7, height=3.2)
    for colour, (name, scores) in zip(COLOURS, detectors.items(), strict=False):
        axes.plot(scores["recall_by_bit"], color=colour, label=name, linestyle="--" if "replicas" in name else "-")
    axes.axvspan(51.5, 62.5, color="#F3F3F3", zorder=0)
    axes.set(xlim=(0, 63), ylabel="recall", title="Bit flips in the heat equation (synthetic)")
    axes.set_xlabel("bit (0 to 51 fraction, 52 to 62 exponent, 63 sign)")
    add_legend(figure)
    return figure
