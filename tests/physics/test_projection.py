"""The fast projection against brute-force integrals over CCL's distances and spectrum."""

from dataclasses import replace

import numpy as np
import pyccl
import pytest
from builders import Z, gaussian_nz, two_point_vector
from lensplit.physics.spectra import angular_spectra
from lensplit.physics.two_point import TwoPointModel
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline
from scipy.special import eval_legendre, jv

from lensplit.errors import OutOfRangeError
from lensplit.physics import kernels
from lensplit.physics.limber import LineOfSight
from lensplit.physics.matter import eisenstein_hu_theory, evolve
from lensplit.units import ARCMIN
from lensplit.vector.data import DataVector, Nz
from lensplit.vector.rows import Row

MATTER = evolve(eisenstein_hu_theory(0.3, 0.047, 0.7, 30), 0.96, sigma8=0.8)[0]
FINE = np.arange(0.00025, 2.6, 0.0005)
SPIKES = np.random.default_rng(3).exponential(size=len(Z)) * gaussian_nz(0.45, 0.08).nz
SHAPES = {
    "unnormalised": (Nz(Z, 7e5 * gaussian_nz(0.4, 0.05).nz), np.exp(-200 * (FINE - 0.4) ** 2)),
    "top-hat corners": (
        Nz(np.array([0.2999, 0.3001, 0.4499, 0.4501]), np.array([0.0, 1, 1, 0])),
        1.0 * ((FINE > 0.3) & (FINE < 0.45)),
    ),
    "top-hat, no zeros": (Nz(Z[30:45], np.ones(15)), 1.0 * ((FINE > 0.3) & (FINE < 0.45))),
    "spiky": (Nz(Z, SPIKES), CubicSpline(Z, SPIKES)(FINE)),
}


@pytest.fixture(scope="module")
def ccl():
    return pyccl.Cosmology(
        Omega_c=0.253, Omega_b=0.047, h=0.7, n_s=0.96, sigma8=0.8, Omega_g=0, Neff=0,
        transfer_function="eisenstein_hu", matter_power_spectrum="halofit",
    )  # fmt: skip


def predict(vector, dz=None, a_ia=0.0):
    model = TwoPointModel(vector)
    n_lens, n_src = len(vector.lenses), len(vector.sources)
    terms = model.terms(model.cosmology(MATTER), dz or [0.0] * (n_lens + n_src), 0.0)
    return model.combine(terms, [1.0] * n_lens, [0.0] * n_src, a_ia)


@pytest.fixture(scope="module")
def brute_force(ccl):
    """Return chi and the projected correlation functions of each thin slice, at 30'."""
    chi = ccl.comoving_radial_distance(1 / (1 + FINE))
    z = np.geomspace(FINE[0], FINE[-1], 150)
    ell = np.arange(1, 25_000)
    weights = np.exp(-((ell / 12_000) ** 4)) * np.array(
        [
            (2 * ell + 1) / (4 * np.pi) * eval_legendre(ell, np.cos(30 * ARCMIN)),
            *(ell / (2 * np.pi) * jv(order, ell * 30 * ARCMIN) for order in (2, 0)),
        ]
    )
    slices = [
        weights @ ccl.nonlin_matter_power((ell + 0.5) / distance, 1 / (1 + redshift))
        for redshift, distance in zip(z, np.interp(z, FINE, chi), strict=True)
    ]
    return chi, CubicSpline(np.log(z), slices)(np.log(FINE)).T / chi**2


@pytest.mark.parametrize("shape", SHAPES)
def test_awkward_redshift_distributions(ccl, brute_force, shape):
    table, nz = SHAPES[shape]
    chi, slices = brute_force
    density = nz / np.trapezoid(nz, FINE) / np.gradient(chi, FINE)
    behind = [
        cumulative_trapezoid(f[::-1], -chi[::-1], initial=0)[::-1] for f in (density, density / chi)
    ]
    lensing = 1.5 * 0.3 * (0.7 / 2997.92458) ** 2 * (1 + FINE) * chi * (behind[0] - chi * behind[1])
    shear = lensing - 0.5 * 0.0139 * 0.3 / ccl.growth_factor(1 / (1 + FINE)) * density
    expected = np.trapezoid(slices * [density**2, density * shear, shear**2], chi)

    rows = tuple(Row(name, (1, 1), 30.0) for name in ("wtheta", "gammat", "xip"))
    ours = predict(DataVector(rows, np.zeros(3), None, (table,), (table,)), a_ia=0.5)
    np.testing.assert_allclose(ours, expected, rtol=3e-3)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dz", [-0.0371, 0.0004, 0.21])
def test_a_shift_raises_the_mean_by_itself(shape, dz):
    sight = LineOfSight([], [SHAPES[shape][0]])
    before, after = (sight.distributions.shifted([shift])[0] @ sight.z for shift in (0, dz))
    assert after - before == pytest.approx(dz, abs=2e-6)


def test_a_shift_past_the_grid_is_out_of_range():
    with pytest.raises(OutOfRangeError):
        LineOfSight([], [gaussian_nz(1, 0.1)]).distributions.shifted([0.6])


def test_bin_averages_equal_the_mean_of_point_values():
    vector = two_point_vector(1, 1, edges=True)
    nodes, weights = np.polynomial.legendre.leggauss(64)
    theta = np.array(
        [r.theta_min + (r.theta_max - r.theta_min) * (nodes + 1) / 2 for r in vector.rows]
    )
    rows = [
        Row(r.statistic, r.bins, t) for r, ts in zip(vector.rows, theta, strict=True) for t in ts
    ]
    points = predict(replace(vector, rows=tuple(rows), values=np.zeros(len(rows)), covariance=None))
    expected = np.average(points.reshape(theta.shape), axis=1, weights=weights * theta)
    np.testing.assert_allclose(predict(vector), expected, rtol=2e-4)


def test_angular_spectra_against_ccl(ccl):
    lens, source = gaussian_nz(0.4, 0.05), gaussian_nz(0.9, 0.2)
    sight = LineOfSight([lens], [source])
    geometry, shares = sight.geometry(MATTER), sight.distributions.shifted([0, 0])
    fields = [
        kernels.density_kernel(shares[0], geometry),
        kernels.lensing_kernel(shares[1], geometry),
    ]
    ell = np.array([50.0, 200, 1000, 3000])
    ours = angular_spectra(MATTER, sight, np.array(fields), ell)
    tracers = [
        pyccl.NumberCountsTracer(ccl, dndz=lens, bias=(Z, np.ones_like(Z)), has_rsd=False),
        pyccl.WeakLensingTracer(ccl, dndz=source),
    ]
    theirs = [[ccl.angular_cl(a, b, ell) for a in tracers] for b in tracers]
    np.testing.assert_allclose(ours, theirs, rtol=3e-3)
