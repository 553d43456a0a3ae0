"""Fitting the emulator to CAMB runs, and testing it on others."""

import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from lensplit.arrays import Array
from lensplit.emulator.boltzmann import REDSHIFTS, Densities, Transfer
from lensplit.emulator.domain import MIN_COLD_FRACTION, cold_fraction, is_validated
from lensplit.emulator.model import Emulator, coordinates, monomials
from lensplit.emulator.runs import prior_draws, solve_all, training_points
from lensplit.emulator.table import table_length, tabulate
from lensplit.physics.background import LN_ONE_PLUS_Z, Z_NODES
from lensplit.physics.interpolation import spline_matrix
from lensplit.physics.wavenumbers import LN_X

_RUNS = 1000
_DEGREE = 10
_COST = (1, 1, 3, 1.6)  # of one power of each coordinate; H0 only scales the growth, so needs few
_COMPONENTS = 32


def fit(points: list[Densities], transfers: list[Transfer]) -> Emulator:
    """Fit by least squares."""
    tables = np.array([tabulate(*run) for run in zip(points, transfers, strict=True)])
    where = np.array([coordinates(point) for point in points])
    centre, half_range = (where.max(axis=0) + where.min(axis=0)) / 2, np.ptp(where, axis=0) / 2
    candidates = np.array(list(itertools.product(range(_DEGREE + 1), repeat=4)))
    exponents = candidates[candidates @ _COST <= _DEGREE].T.copy()
    design = np.array([monomials(row, exponents) for row in (where - centre) / half_range])

    # Early times and scales beyond the horizon hardly reach any observable.
    importance = np.outer(1 / (1 + Z_NODES / 10), np.where(LN_X > -2, 1, 0.1)).ravel()
    evolution = (tables - tables[:, :1]).reshape(len(points), -1) * importance
    basis = np.linalg.svd(evolution, full_matrices=False).Vh[:_COMPONENTS]
    targets = np.hstack([tables[:, 0], evolution @ basis.T])
    # The baryon-rich corner is the hardest to follow, and may not spoil the rest.
    weights = np.array([min(cold_fraction(point), 0.7) ** 2 for point in points])[:, None]
    coefficients = np.linalg.lstsq(weights * design, weights * targets)[0]
    components = np.ascontiguousarray((basis / importance).T, dtype=np.float32)
    return Emulator(centre, half_range, exponents, coefficients.astype(np.float32), components)


def train(folder: Path, processes: int) -> Emulator:
    """Run CAMB at the training points that ``folder`` lacks, and fit."""
    points = [p for p in training_points(_RUNS) if cold_fraction(p) > MIN_COLD_FRACTION - 0.05]
    return fit(points, solve_all(points, folder, processes))


def power_errors(emulator: Emulator, point: Densities, transfer: Transfer) -> Array:
    """Return the largest relative error of P(k) at each of CAMB's redshifts.

    The comparison is at CAMB's own wavenumbers in 0.005 < k < 10/Mpc, so it includes the error of
    interpolating our tables and none of interpolating CAMB's.
    """
    inside = (transfer.k > 0.005) & (transfer.k < 10)
    k = transfer.k[inside]
    table = spline_matrix(LN_ONE_PLUS_Z, np.log1p(REDSHIFTS)) @ emulator.ln_transfer2(
        point, len(Z_NODES)
    )
    ours = np.exp(CubicSpline(LN_X, table, axis=1)(np.log(k * table_length(point))))
    return abs(ours / (transfer.matter[:, inside] * k**2) ** 2 - 1).max(axis=1)


class Validation(NamedTuple):
    """The largest error of P(k) in each emulated draw from the prior."""

    survey_errors: Array  # for z < 5
    early_errors: Array  # for 5 < z < 100, which only CMB lensing sees
    share_left_to_camb: float

    def __str__(self) -> str:
        lines = [f"{len(self.survey_errors)} emulated draws, 0.005 < k < 10/Mpc:"]
        for label, errors in (("z < 5", self.survey_errors), ("5 < z < 100", self.early_errors)):
            lines.append(
                f"  {label}: {np.mean(errors < 0.002):.1%} within 0.2%; "
                f"median {np.median(errors):.3%}, worst {errors.max():.3%}"
            )
        return "\n".join([*lines, f"Left to CAMB: {self.share_left_to_camb:.1%} of the prior."])


def validate(emulator: Emulator, folder: Path, count: int, seed: int, processes: int) -> Validation:
    """Compare with CAMB on ``count`` draws from the prior."""
    points = [point for point in prior_draws(count, seed) if is_validated(point)]
    runs = zip(points, solve_all(points, folder, processes), strict=True)
    errors = np.array([power_errors(emulator, *run) for run in runs])
    return Validation(
        survey_errors=errors[:, REDSHIFTS < 5].max(axis=1),
        early_errors=errors[:, (REDSHIFTS >= 5) & (REDSHIFTS < 100)].max(axis=1),
        share_left_to_camb=1 - float(np.mean([is_validated(p) for p in prior_draws(10**5, seed)])),
    )
