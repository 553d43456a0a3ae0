"""Figures of chains."""

import re
import textwrap
from collections.abc import Sequence
from pathlib import Path

import matplotlib as mpl
import numpy as np
from getdist import MCSamples, plots
from matplotlib.figure import Figure

from cobaya_tools.chains import Chain, Run, varying
from lensplit.errors import InputError
from lensplit.figures import save_figure

mpl.use("agg")

_HEADLINE = re.compile(r"omegam|sigma8|S8|(.*_)?(b|r|alpha0|alpha1|dS3|A_IA)")


def names_to_show(available: list[str], names: list[str]) -> list[str]:
    """Return ``names``, or by default the cosmology and the headline nuisances."""
    if unknown := [name for name in names if name not in available]:
        raise InputError(f"{unknown} do not vary; choose among {', '.join(available)}.")
    headline = [name for name in available if _HEADLINE.fullmatch(name)]
    cosmology = [name for name in ("omegam", "sigma8", "S8") if name in headline]
    return names or list(dict.fromkeys(cosmology + headline)) or available


def literal(text: str) -> str:
    """Stop Matplotlib from reading a user's text as mathematics, or hiding it from a legend."""
    return re.sub(r"^_", " _", text.replace("$", r"\$"))


def save(figure: Figure, runs: Sequence[Run], path: Path, *, overwrite: bool) -> None:
    """Write a figure atomically, with a footnote on the data behind it."""
    notes = dict.fromkeys(note for run in runs for note in run.descriptions)
    width = int(17 * figure.get_figwidth())
    footnote = "\n".join(textwrap.fill(note, width) for note in notes)
    figure.text(0.01, -0.01, literal(footnote), va="top", fontsize=7)
    save_figure(figure, path, overwrite=overwrite, dpi=150, bbox_inches="tight")


def _hide_axes_if_blind(figure: Figure, runs: list[Chain]) -> None:
    if any(run.blindings for run in runs):
        for axes in figure.axes:
            axes.set(xticks=[], yticks=[])


def triangle_plot(runs: list[Chain], names: list[str], path: Path, *, overwrite: bool) -> None:
    """Save GetDist's triangle plot of one or more chains."""
    plotter = plots.get_subplot_plotter(width_inch=max(5, min(1.7 * len(names), 16)))
    labels = [literal(run.label) for run in runs]
    samples = [run.samples for run in runs]
    plotter.triangle_plot(
        samples, names, filled=True, legend_labels=labels, legend_loc="upper right"
    )
    _hide_axes_if_blind(plotter.fig, runs)
    save(plotter.fig, runs, path, overwrite=overwrite)


def plane_plot(runs: list[Chain], names: list[str], path: Path, *, overwrite: bool) -> None:
    """Save the 68% and 95% contours of the chains in two parameters, the last chain on top."""
    if len(names) != 2:
        raise InputError(f"A plane has two parameters, and --params names {names}.")
    for run in runs:
        varying([run], names)
    plotter = plots.get_single_plotter(width_inch=6.5, ratio=0.85)
    plotter.settings.solid_colors = "tab10"
    plotter.plot_2d([run.samples for run in runs], *names, filled=True)
    plotter.add_legend([literal(run.label) for run in runs], legend_loc="best", fontsize=9)
    _hide_axes_if_blind(plotter.fig, runs)
    save(plotter.fig, runs, path, overwrite=overwrite)


def shift_plot(runs: list[Chain], names: list[str], path: Path, *, overwrite: bool) -> None:
    """Save the contours of variants about the mean of the first chain, which is filled."""
    moved = []
    for run in runs:
        varying([run], names)
        columns = [run.samples[name] - runs[0].samples.mean(name) for name in names]
        labels = [rf"\Delta {run.samples.getParamNames().parWithName(n).label}" for n in names]
        moved.append(
            MCSamples(
                samples=np.transpose(columns),
                weights=run.samples.weights,
                names=names,
                labels=labels,
            )
        )
    plotter = plots.get_single_plotter(width_inch=6.5, ratio=0.85)
    colours = ["grey", *(f"C{number}" for number in range(len(runs) - 1))]
    plotter.plot_2d(moved, *names, filled=[True] + [False] * len(runs), colors=colours, ls="-")
    plotter.add_legend([literal(run.label) for run in runs], legend_loc="best", fontsize=9)
    _hide_axes_if_blind(plotter.fig, runs)
    save(plotter.fig, runs, path, overwrite=overwrite)
