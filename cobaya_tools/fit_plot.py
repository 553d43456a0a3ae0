"""Data beside the best-fit model."""

import math
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cobaya_tools import models
from cobaya_tools.chains import Chain
from cobaya_tools.plots import literal, save
from lensplit.arrays import Array
from likelihoods.batches import Posterior
from likelihoods.fitting import best_fit
from likelihoods.gaussian import GaussianLikelihood


class Fit(NamedTuple):
    """One likelihood at the peak of the posterior."""

    likelihood: GaussianLikelihood
    prediction: Array

    @property
    def chi2(self) -> float:
        """The statistic that tests the fit."""
        return self.likelihood.gaussian.hartlap * self.likelihood.gaussian.chi2(self.prediction)

    def __str__(self) -> str:
        name, rows = self.likelihood.get_name(), len(self.prediction)
        return f"{name}: chi2 = {self.chi2:.1f} for {rows} rows"


def fit_chain(run: Chain) -> list[Fit]:
    """Rebuild a chain's model, and refine its best sample."""
    with models.stored_model(run) as model, models.cobaya_errors():
        ours = models.our_likelihoods(model)
        model.logposterior(best_fit(Posterior(model), *models.start_from_chain(run)))
        return [Fit(like, like.predict(model.parameterization.input_params())) for like in ours]


def _draw(axes: Axes, fit: Fit, index: list[int]) -> None:
    """Draw the rows of one statistic and pair of bins."""
    vector = fit.likelihood.vector
    first = vector.rows[index[0]]
    curves = np.array([vector.rows[i].quantile * bool(first.kind.transform) for i in index])
    x: Array
    if first.kind.transform:
        x = factor = np.array([vector.rows[i].theta for i in index])
        bins = ",".join(map(str, first.bins[first.statistic == "split_shear" :]))
        title = rf"$\theta\,{first.kind.label}$  {bins}"
        axes.set(xscale="log", xlabel=r"$\theta$ [arcmin]", title=title)
        axes.minorticks_off()  # they take most of the time to draw
    elif first.kind.probe == "density_split":
        x, factor = np.array([vector.rows[i].quantile for i in index]), np.ones(len(index))
        axes.set(xlabel="quantile", xticks=x, title="relative count")
    else:
        x, factor = vector.extras["ell"], np.ones(len(index))
        axes.set(xlabel="$L$", title=f"${first.kind.label}$")
    errors = np.sqrt(np.diag(fit.likelihood.gaussian.covariance))
    data, error, model = (factor * v[index] for v in (vector.values, errors, fit.prediction))
    for colour, quantile in enumerate(np.unique(curves)):
        on = curves == quantile
        label = f"quantile {quantile}"
        axes.errorbar(x[on], data[on], error[on], fmt=".", color=f"C{colour}", label=label)
        axes.plot(x[on], model[on], color=f"C{colour}" if quantile else "black", linewidth=1)
    if curves.any():
        axes.legend(fontsize="x-small")
    axes.ticklabel_format(axis="y", scilimits=(-2, 3))


def fit_plot(run: Chain, fits: list[Fit], path: Path, *, overwrite: bool) -> None:
    """Save a panel for each statistic and pair of bins."""
    panels: dict[tuple[int, str, tuple[int, ...]], list[int]] = defaultdict(list)
    for number, fit in enumerate(fits):
        for index, row in enumerate(fit.likelihood.vector.rows):
            panels[number, row.statistic, row.bins if row.kind.transform else ()].append(index)
    columns = len(panels) if len(panels) < 5 else math.ceil(len(panels) ** 0.5)
    rows = math.ceil(len(panels) / columns)
    width, height = (3.4, 3.6) if rows == 1 else (2.5, 2.0)
    figure = Figure(figsize=(max(width * columns, 7), height * rows + 0.8), layout="constrained")
    for place, ((number, *_), members) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, place)
        _draw(axes, fits[number], members)
        if run.blindings:
            axes.set_yticks([])
    figure.suptitle(literal("\n".join([run.label, *map(str, fits)])))
    save(figure, [run], path, overwrite=overwrite)
