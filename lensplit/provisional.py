"""A provisional covariance for the bundled density-split files: Gaussian fields and shape noise."""

from dataclasses import replace

import numpy as np
from scipy.stats import norm

from lensplit.formats.vector import DataVector
from lensplit.physics import kernels
from lensplit.physics.cylinders import top_hat
from lensplit.physics.limber import LineOfSight
from lensplit.physics.matter import eisenstein_hu_theory, evolve
from lensplit.physics.spectra import angular_spectra
from lensplit.physics.transforms import weights_at_integers
from lensplit.physics.two_point import ARCMIN, edges_in_radians
from lensplit.surveys import SplitSurvey

_ELL_MAX, _BIAS = 4000, 1.54


def provisional_template(survey: SplitSurvey) -> DataVector:
    """Return the survey's rows with a covariance, taking the smoothed counts to be Gaussian.

    A quantile's weight is then a function of one Gaussian field, and its spectrum follows from a
    series of Hermite polynomials in that field's correlation.
    """
    layout = survey.layout()
    sight = LineOfSight(layout.lenses, layout.sources)
    matter = evolve(eisenstein_hu_theory(0.286, 0.047, 0.7, 30), 0.96, sigma8=0.82)[0]
    geometry, n_src = sight.geometry(matter), len(layout.sources)
    shares = sight.distributions.shifted([0.0] * (1 + n_src))
    lens = _BIAS * kernels.density_kernel(shares[:1], geometry)
    ell = np.arange(1.0, _ELL_MAX + 1)
    fields = np.vstack([lens, kernels.lensing_kernel(shares[1:], geometry)])
    spectra = angular_spectra(matter, sight, fields, ell)
    window, modes = top_hat(np.array([20 * ARCMIN]), _ELL_MAX)[0][0], (2 * ell + 1) / (4 * np.pi)
    counts = (spectra[0, 0] + np.pi * (20 * ARCMIN) ** 2 / survey.mean_count) * window**2
    variance, area = modes @ counts, survey.area_deg2 * (np.pi / 180) ** 2
    noise = (survey.sigma_e * ARCMIN) ** 2 / np.array(survey.sources_per_arcmin2)
    shear = spectra[1:, 1:] + np.diag(noise)[:, :, None]
    cross = spectra[0, 1:] * window / np.sqrt(variance)

    theta = (np.arange(1500) + 0.5) * 0.5 * ARCMIN
    legendre = np.array([weights_at_integers("legendre", _ELL_MAX, t, t) for t in theta])
    x = norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    member = 5.0 * (np.arange(len(x)) // 4000 == np.arange(5)[:, None])
    hermite = [np.ones_like(x), x]
    for n in range(1, 12):
        hermite.append((x * hermite[-1] - np.sqrt(n) * hermite[-2]) / np.sqrt(n + 1))
    orders = np.arange(2, 13)[:, None]
    powers = (legendre @ counts / variance) ** orders * (2 * np.pi * theta * 0.5 * ARCMIN)
    by_order = np.vstack([counts / variance, abs(powers @ legendre / modes)])
    weight = member @ np.transpose(hermite[1:]) / len(x)
    split = np.einsum("qn,pn,nl->qpl", weight, weight, by_order)
    linear = weight[:, 0, None, None] * cross
    annuli = sorted({edges_in_radians(row) for row in layout.rows if row.theta})
    bessel = np.array([weights_at_integers("j2", _ELL_MAX, *edges) for edges in annuli])
    power = np.einsum("qpl,stl->sqtpl", split, shear) + np.einsum("qtl,psl->sqtpl", linear, linear)
    blocks = np.einsum("sqtpl,al,bl->sqatpb", power / (modes * area), bessel, bessel, optimize=True)

    covariance = np.zeros((len(layout.rows),) * 2)
    covariance[:-5, :-5] = blocks.reshape(len(layout.rows) - 5, -1)
    # The counts scatter with the variance of the field in the survey.
    amplitude = weight[:, 0] * np.sqrt(variance)
    scatter = modes @ (counts / variance) ** 2 / (2 * area)
    covariance[-5:, -5:] = np.outer(amplitude, amplitude) * scatter
    description = "The covariance is provisional: shape noise and a Gaussian large-scale term."
    metadata = {"covariance": "provisional", "description": description, "simulated": True}
    return replace(layout, covariance=covariance, metadata=layout.metadata | metadata)
