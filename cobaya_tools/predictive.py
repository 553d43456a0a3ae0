"""The posterior predictive test of DES & SPT (2019, arXiv:1810.02322), section IV.2."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from cobaya.model import Model
from matplotlib.figure import Figure
from scipy.linalg import block_diag, solve_triangular
from tqdm import tqdm

from cobaya_tools import models, plots
from cobaya_tools.chains import Chain, Run
from lensplit.arrays import Array, Mask
from lensplit.errors import InputError
from likelihoods.gaussian import GaussianLikelihood


class Predictive(NamedTuple):
    """The chi-squared of the tested rows, observed and simulated, at each posterior draw."""

    observed: Array
    simulated: Array
    n_rows: int
    joint: Run | None = None  # describes the data, for tables and plots

    @property
    def p_value(self) -> float:
        """The share of the draws in which the simulation fits worse than the data."""
        return float(np.mean(self.simulated >= self.observed))


def predictive_test(
    residuals: Array, covariance: Array, given: Mask, rng: np.random.Generator
) -> Predictive:
    """Test the rows that are not ``given``, from data less model, shape (n_draw, n_row).

    Simulations follow the conditional Gaussian of Eq. 23, whose mean is S21 S11^-1 (D1 - mu1), and
    the statistic is Eq. 24.
    """
    errors = np.sqrt(np.diag(covariance))
    order, n = np.argsort(~given, kind="stable"), int(given.sum())
    scaled = (residuals / errors)[:, order]
    correlation = (covariance / np.outer(errors, errors))[np.ix_(order, order)]
    # The Cholesky factor holds both the regression on the given rows and the scatter about it.
    factor = np.linalg.cholesky(correlation)
    known = solve_triangular(factor[:n, :n], scaled[:, :n].T, lower=True)
    simulated = factor[n:] @ np.vstack([known, rng.standard_normal(scaled[:, n:].T.shape)])
    marginal = np.linalg.cholesky(correlation[n:, n:])
    chi2 = [
        (solve_triangular(marginal, r, lower=True) ** 2).sum(0)
        for r in (scaled[:, n:].T, simulated)
    ]
    return Predictive(chi2[0], chi2[1], len(given) - n)


def _fitted_rows(run: Chain, joint: Model) -> Mask:
    """Mark the rows that the chain was fitted to, by their labels and values."""
    with models.stored_model(run) as fitted:
        rows = {key for like in models.our_likelihoods(fitted) for key in _keys(like)}
        _check_same_parameters(run, fitted, joint)
    available = [key for like in models.our_likelihoods(joint) for key in _keys(like)]
    if missing := rows.difference(available):
        raise InputError(
            f"{run.root} was fitted to {len(missing)} rows, such as {min(missing)[0]}, that the "
            "configuration lacks or has other values for; give the joint configuration, with the "
            "same data and blinding."
        )
    if len(rows) == len(available):
        raise InputError(
            f"{run.root} was fitted to every row; give a configuration that adds some."
        )
    return np.array([key in rows for key in available])


def _check_same_parameters(run: Chain, fitted: Model, joint: Model) -> None:
    """Refuse a joint model that treats a parameter of the fitted rows in another way."""
    idle = {name for k in models.our_likelihoods(fitted) for name in getattr(k, "idle_params", ())}
    before, after = (m.parameterization.constant_params() for m in (fitted, joint))
    differing = [name for name in run.sampled if name not in joint.prior.params]
    differing += [n for n in before if n not in idle and after.get(n) != before[n]]
    if differing:
        raise InputError(
            f"{run.root} and the configuration differ in {differing}; sample the same parameters, "
            "and fix the others at the same values."
        )


def _keys(likelihood: GaussianLikelihood) -> list[tuple[str, str]]:
    # Rounded, since copies of one vector in different formats differ in their last digits.
    rows = [row._replace(theta=float(f"{row.theta:.2g}")) for row in likelihood.vector.rows]
    return [(str(r), f"{v:.3e}") for r, v in zip(rows, likelihood.vector.values, strict=True)]


def posterior_predictive(
    run: Chain, configuration: models.Configuration, draws: int = 5000, seed: int = 0
) -> Predictive:
    """Test the rows of ``configuration`` that the chain has not seen.

    Parameters that only those rows depend on are drawn from their priors.
    """
    info = {"packages_path": run.info.get("packages_path")} | models.load_configuration(
        configuration
    )
    rng = np.random.default_rng(seed)
    with models.build_model(info) as model, models.cobaya_errors():
        ours = models.our_likelihoods(model)
        joint = Run(run.root, model.info())
        if run.offsets != joint.offsets:
            raise InputError(f"{run.root} and the configuration differ in `blinding`; match them.")
        given = _fitted_rows(run, model)
        points = model.prior.sample(draws, ignore_external=True, random_state=rng)
        index = rng.choice(
            len(run.samples.weights), draws, p=run.samples.weights / run.samples.norm
        )
        for name in run.sampled:
            points[:, model.prior.params.index(name)] = run.samples[name][index]
        residuals = []
        for point in tqdm(points, "draws", disable=None):
            if not np.isfinite(model.loglike(point, return_derived=False)):
                raise InputError(
                    f"The configuration rejects samples of {run.root}; match the priors."
                )
            inputs = model.parameterization.input_params()
            residuals.append(np.concatenate([k.vector.values - k.predict(inputs) for k in ours]))
        covariance = block_diag(*(like.gaussian.covariance / like.chi2_factor for like in ours))
    return predictive_test(np.array(residuals), covariance, given, rng)._replace(joint=joint)


def predictive_plot(run: Chain, test: Predictive, path: Path, *, overwrite: bool) -> None:
    """Save the distributions of the statistic and of its difference, as in the paper's Figure 5."""
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.hist([test.simulated, test.observed], 50, histtype="step", label=["simulated", "observed"])
    left.set(xlabel=rf"$\chi^2$ of {test.n_rows} rows", ylabel="draws")
    left.legend()
    right.hist(test.simulated - test.observed, 50, histtype="step")
    right.axvline(0, color="black", linewidth=1)
    right.set(xlabel=r"simulated $-$ observed $\chi^2$", title=f"p = {test.p_value:.3f}")
    figure.suptitle(plots.literal(f"Given {run.label}"))
    plots.save(figure, [test.joint or run], path, overwrite=overwrite)
