"""Figures of chains."""

import re
from pathlib import Path

import matplotlib as mpl
from getdist import plots

from cobaya_tools.chains import Chain
from lensplit.errors import InputError
from lensplit.formats.atomic import atomic_path

_HEADLINE = re.compile(r"omegam|sigma8|S8|(.*_)?(b|r|alpha0|alpha1|dS3|A_IA)")


def choose_parameters(runs: list[Chain], names: list[str]) -> list[str]:
    """Check the names asked for; by default, give the cosmology and the headline nuisances."""
    varying = [
        name
        for run in runs
        for name in run.samples.getParamNames().list()
        if run.samples.std(name) > 0 and not name.startswith(("chi2", "minuslog"))
    ]
    available = list(dict.fromkeys(varying))
    if unknown := [name for name in names if name not in available]:
        raise InputError(f"No chain varies {unknown}; choose among {', '.join(available)}.")
    headline = [name for name in available if _HEADLINE.fullmatch(name)]
    cosmology = [name for name in ("omegam", "sigma8", "S8") if name in headline]
    return names or list(dict.fromkeys(cosmology + headline)) or available


def triangle_plot(runs: list[Chain], names: list[str], path: Path, *, overwrite: bool) -> None:
    """Save GetDist's triangle plot of one or more chains."""
    mpl.use("agg")
    plotter = plots.get_subplot_plotter(width_inch=max(5, min(1.7 * len(names), 16)))
    labels = [run.label.replace("$", r"\$") for run in runs]
    plotter.triangle_plot([run.samples for run in runs], names, filled=True, legend_labels=[])
    plotter.add_legend(labels, legend_loc="upper right", figure=True)
    with atomic_path(path, overwrite=overwrite) as scratch:
        plotter.export(str(scratch), dpi=150)
