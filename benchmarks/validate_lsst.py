"""Compare the default two-point model with a brute-force one on CAMB, under a file's covariance.

FILE is meant to be `covariance.fits` of the case fit-lsst of scale.py.
"""

from pathlib import Path

import camb
import click
import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline

from lensplit import Model
from lensplit.arrays import Array
from lensplit.formats.reader import read_vector
from lensplit.inference.gaussian import Gaussian
from lensplit.physics.transforms import weights_at_integers
from lensplit.vector.data import DataVector

POINT = {"omegam": 0.31, "omegab": 0.049, "H0": 68.0, "omnuh2": 1e-3, "ns": 0.96, "As": 2.1e-9}
BIAS, A_IA = 1.7, 0.5
Z = np.arange(0.0005, 3.0, 0.001)
NODES = np.geomspace(1, 400_000, 1200)
ELL = np.arange(1.0, 400_001)


def brute_force(vector: DataVector) -> Array:
    """Integrate over a fine grid in redshift, and sum over every multipole."""
    h2 = (POINT["H0"] / 100) ** 2
    params = camb.set_params(
        **{name: POINT[name] for name in ("H0", "ns", "As")},
        ombh2=POINT["omegab"] * h2,
        omch2=(POINT["omegam"] - POINT["omegab"]) * h2 - POINT["omnuh2"],
        mnu=None,
        omnuh2_active=POINT["omnuh2"],
        num_massive_neutrinos=3,
        neutrino_hierarchy="degenerate",
        halofit_version="takahashi",
        WantCls=False,
    )
    params.set_matter_power(np.linspace(3.1, 0, 80), 100, 30, nonlinear=True, silent=True)
    results, units = camb.get_results(params), {"hubble_units": False, "k_hunit": False}
    power, linear = (
        results.get_matter_power_interpolator(kind, extrap_kmax=1e6, **units)
        for kind in (True, False)
    )
    chi, hubble = results.comoving_radial_distance(Z), results.h_of_z(Z)
    k = (NODES + 0.5) / chi[:, None]
    slices = power.P(np.broadcast_to(Z[:, None], k.shape), k, grid=False)
    slices *= (0.001 / hubble / chi**2)[:, None]
    lensing = 1.5 * POINT["omegam"] * results.h_of_z(0) ** 2 * (1 + Z) * chi
    alignment = 0.0139 * POINT["omegam"] * np.sqrt(linear.P(0, 0.03) / linear.P(Z, 0.03))

    def density(table: tuple[Array, Array]) -> Array:
        nz = CubicSpline(*table)(Z)
        return nz / (0.001 * nz.sum()) * hubble

    def shear(q: Array) -> Array:
        near, far = (cumulative_trapezoid(f[::-1], -chi[::-1], initial=0) for f in (q, q / chi))
        return lensing * (near[::-1] - chi * far[::-1]) - A_IA * alignment * q

    kernels = {
        "lens": [BIAS * density(table) for table in vector.lenses],
        "src": [shear(density(table)) for table in vector.sources],
        "cmbkappa": [lensing * (1 - chi / results.comoving_radial_distance(1090))],
    }
    assert vector.kappa_filter is not None
    beam = np.interp(ELL, *vector.kappa_filter, left=0, right=0)
    taper, weights, spectra, values = np.exp(-((ELL / 250_000) ** 6)), {}, {}, []
    for row in vector.rows:
        if (annulus := (row.statistic, *row.annulus)) not in weights:
            weight = weights_at_integers(row.kind.transform, len(ELL), *annulus[1:])
            weights[annulus] = weight * (beam if "cmbkappa" in row.statistic else taper)
        if row.tracers not in spectra:
            first, second = (kernels[role][number - 1] for role, number in row.tracers)
            spectra = {
                row.tracers: CubicSpline(np.log(NODES), first * second @ slices)(np.log(ELL))
            }
        values.append(weights[annulus] @ spectra[row.tracers])
    return np.array(values)


@click.command(help=__doc__)
@click.argument("file", type=click.Path(exists=True, path_type=Path))
def main(file: Path) -> None:
    """Print the chi-squared of the difference, for several cuts on the rows with lenses."""
    vector = read_vector(file)
    biases = {f"b{n + 1}": BIAS for n in range(len(vector.lenses))}
    ours = Model(vector).predict(POINT | biases | {"A_IA": A_IA})
    exact = brute_force(vector)
    for least in (0, 20):
        kept = [
            i for i, r in enumerate(vector.rows) if r.theta > least * (r.tracers[0][0] == "lens")
        ]
        gaussian = Gaussian(vector.take(kept))
        signal, error = (gaussian.whiten(values[kept]) for values in (exact, ours - exact))
        ratio = np.linalg.norm(signal)
        click.echo(
            f"lenses from {least}': {len(kept)} rows, S/N {ratio:.0f}, chi2 {error @ error:.3f}, "
            f"amplitude off by {error @ signal / ratio:.2f} sigma"
        )


if __name__ == "__main__":
    main()
