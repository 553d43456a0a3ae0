"""The fast projection against brute-force integrals over CCL's distances and spectrum."""

from dataclasses import replace

import numpy as np
import pyccl
import pytest
from builders import Z, gaussian_nz, two_point_vector
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline
from scipy.special import eval_legendre, jv

from lensplit import Model
from lensplit.model.fields import Fields
from lensplit.units import ARCMIN
from lensplit.vector.data import DataVector, Nz
from lensplit.vector.rows import Row

POINT = {"omegam": 0.3, "sigma8": 0.8, "b1": 1}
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


def predict(vector, a_ia=0.0):
    return Model(vector, linear="eisenstein_hu").predict(POINT | {"A_IA": a_ia})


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
    fields = Fields(DataVector((), np.empty(0), sources=(SHAPES[shape][0],)))
    before, after = fields.shares("src", {"dz_src": np.array([[0], [dz]])})[:, 0] @ fields.sight.z
    assert after - before == pytest.approx(dz, abs=2e-6)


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
    model = Model.from_bins(
        lenses=[lens], sources=[source], theta_edges=[5, 9], linear="eisenstein_hu"
    )
    ell = np.array([50.0, 200, 1000, 3000])
    ours = model.angular_spectra(POINT | {"b1": 1.4, "m1": 0.1, "A_IA": 0.7}, ell)
    alignment = (Z, np.full_like(Z, 0.7 * 0.0139 / 0.013877))  # CCL's C1 times the critical density
    tracers = {
        "lens1": pyccl.NumberCountsTracer(ccl, dndz=lens, bias=(Z, Z * 0 + 1.4), has_rsd=False),
        "src1": pyccl.WeakLensingTracer(ccl, dndz=source, ia_bias=alignment),
        "cmbkappa": pyccl.CMBLensingTracer(ccl, z_source=1090, n_samples=400),
    }
    for (a, b), spectrum in ours.items():
        theirs = ccl.angular_cl(tracers[a], tracers[b], ell) * 1.1 ** [a, b].count("src1")
        np.testing.assert_allclose(spectrum, theirs, rtol=3e-3, err_msg=f"{a} {b}")


def test_the_power_spectrum_against_ccl(ccl):
    model = Model(two_point_vector(1, 1), linear="eisenstein_hu")
    k, z = np.geomspace(0.003, 9, 60), np.array([0, 0.7, 2.5])
    for nonlinear, theirs in ((True, ccl.nonlin_matter_power), (False, ccl.linear_matter_power)):
        ours = model.power_spectrum({"omegam": 0.3, "sigma8": 0.8}, k, z, nonlinear=nonlinear)
        np.testing.assert_allclose(ours, theirs(k, 1 / (1 + z)), rtol=2e-3)
