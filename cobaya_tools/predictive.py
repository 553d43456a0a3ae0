"""The posterior predictive test of DES & SPT (2019, arXiv:1810.02322), section IV.2."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from cobaya_tools import plots
from cobaya_tools.chains import Run
from cobaya_tools.forecast import Conditional, chi_squared
from lensplit.arrays import Array


class Predictive(NamedTuple):
    """The chi-squared of the tested rows, observed and simulated, at each posterior draw."""

    observed: Array
    simulated: Array
    n_rows: int

    @property
    def p_value(self) -> float:
        """The share of the draws in which the simulation fits worse than the data."""
        return float(np.mean(self.simulated >= self.observed))


def predictive_test(law: Conditional, rng: np.random.Generator) -> Predictive:
    """Simulate the unseen rows once at each draw, and compare by the statistic of Eq. 24."""
    simulated = law.expected + law.scatter @ rng.standard_normal(law.expected.shape)
    observed_chi2, simulated_chi2 = (
        chi_squared(law.marginal, r) for r in (law.residuals, simulated)
    )
    return Predictive(observed_chi2, simulated_chi2, len(simulated))


def predictive_plot(
    given: Run, joint: Run, test: Predictive, path: Path, *, overwrite: bool
) -> None:
    """Save the distributions of the statistic and of its difference, as in the paper's Figure 5."""
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.hist([test.simulated, test.observed], 50, histtype="step", label=["simulated", "observed"])
    left.set(xlabel=rf"$\chi^2$ of {test.n_rows} rows", ylabel="draws")
    left.legend()
    right.hist(test.simulated - test.observed, 50, histtype="step")
    right.axvline(0, color="black", linewidth=1)
    right.set(xlabel=r"simulated $-$ observed $\chi^2$", title=f"p = {test.p_value:.3f}")
    figure.suptitle(plots.literal(f"Given {given.label}"))
    plots.save(figure, [joint], path, overwrite=overwrite)
