"""Counts and lensing in cells: the model of Gruen et al. (2018, arXiv:1710.05045), section III."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from lensplit.arrays import Array
from lensplit.errors import InputError
from lensplit.formats.cuts import split_settings
from lensplit.formats.vector import DataVector
from lensplit.physics import kernels
from lensplit.physics.background import matter_fraction
from lensplit.physics.counts import MAX_MEAN_COUNT, CountModel, split_by_counts
from lensplit.physics.cylinders import disc_filters, slice_moments
from lensplit.physics.limber import LineOfSight, Slices
from lensplit.physics.lognormal import LogNormal, quantile_means, quantile_response
from lensplit.physics.matter import Matter
from lensplit.physics.redshifts import MAX_SHIFT, Distributions, highest_redshift
from lensplit.physics.two_point import edges_in_radians
from lensplit.units import ARCMIN

MIN_APERTURE_ARCMIN = 1.0


class SplitCosmology(NamedTuple):
    """The part of the model that no nuisance parameter changes."""

    geometry: kernels.Geometry
    moments: Array  # of each slice, shape (2, n_slice, n_angle)


class SplitSky(NamedTuple):
    """The sky split by the tracers; nothing here depends on the sources."""

    geometry: kernels.Geometry
    span: slice  # the part of the redshift grid that holds tracers
    moments: Array  # <delta_T d_theta> and <delta_T^2 d_theta> there, shape (2, n_span, n_angle)
    field: LogNormal
    response: Array
    relative_counts: Array


def annulus_rule(edges: Array) -> tuple[Array, Array, Array]:
    """Return disc radii for each annulus, and weights on the mean of a field within those discs.

    ``edges`` has shape (n_bin, 2), and the radii (n_bin, n_disc), edges first. The first weights
    give the tangential shear of a convergence (Eq. III.6, integrated by parts over the annulus's
    area). The second, shape (n_bin, 2, 1), give the field's own mean there from the edges alone.
    """
    ln_width = np.log(edges[:, 1:] / edges[:, :1])
    nodes, weights = np.polynomial.legendre.leggauss(2 + int(ln_width.max() / 0.25))
    inner = edges[:, :1] * np.exp(ln_width * (1 + nodes) / 2)
    area = 2 * np.sin(edges / 2) ** 2
    ring = area * [-1, 1] / np.diff(area)
    average = weights * inner * np.sin(inner)
    average /= average.sum(axis=1, keepdims=True)
    return np.hstack([edges, inner]), np.hstack([-ring, average]), ring[:, :, None]


class DensitySplitModel:
    """Predicts the rows of a data vector, in four stages from the slowest to the fastest.

    ``cosmology`` finds the moments of each slice, ``split`` divides the sky by the counts,
    ``signal`` lenses the sources, and ``calibrate`` applies the shear calibration.
    """

    def __init__(self, vector: DataVector) -> None:
        aperture, self.mean_count, self.n_quantiles = split_settings(vector)
        _check_limits(vector, aperture, self.mean_count)
        self.sight = LineOfSight(vector.lenses, vector.sources)
        n_z = len(self.sight.z)
        self.tracers = Distributions(vector.lenses, self.sight.step, n_z)
        self.sources = Distributions(vector.sources or vector.lenses, self.sight.step, n_z)
        z = self.sight.z[self.sight.z < highest_redshift(vector.lenses) + MAX_SHIFT]
        self._slices = Slices(z[0], z[-1])
        self._spread = self._slices.spread(z)
        self.n_table_rows = max(self._slices.n_table_rows, self.sight.n_table_rows)

        shear = [row for row in vector.rows if row.statistic == "split_shear"]
        annuli = sorted(set(map(edges_in_radians, shear))) or [(aperture * ARCMIN,) * 2]
        # A point value, or the centre of a disc, is a thin annulus.
        edges = [(max(a, b / 100), b) if a < b else (a * 0.99, b / 0.99) for a, b in annuli]
        radii, self._to_shear, self._to_mean = annulus_rule(np.array(edges))
        self._multipoles, self._filters = disc_filters(np.append(aperture * ARCMIN, radii))

        n_src = len(vector.sources)
        self._calibration = np.array(
            [row.bins[1] - 1 if row.theta else n_src for row in vector.rows]
        )
        self._place = np.array(
            [
                ((row.quantile - 1) * n_src + row.bins[1] - 1) * len(annuli)
                + annuli.index(edges_in_radians(row))
                if row.statistic == "split_shear"
                else row.quantile - 1 - self.n_quantiles
                for row in vector.rows
            ]
        )

    def cosmology(self, matter: Matter) -> SplitCosmology:
        """Evaluate the distances, and the moments of each slice."""
        tables = np.array([matter.ln_linear, matter.ln_nonlinear])
        linear, nonlinear = self._slices.power(matter, tables, self._multipoles).astype(float)
        omega_m_z = matter_fraction(self._slices.z, matter.omegam)
        moments = slice_moments(linear, nonlinear, omega_m_z, self._filters)
        return SplitCosmology(self.sight.geometry(matter), moments)

    def split(
        self,
        cosmology: SplitCosmology,
        b: float,
        alpha0: float = 1.0,
        alpha1: float = 0.0,
        dS3: float = 0.0,
        dz_lens: float = 0.0,
    ) -> SplitSky:
        """Split the sky by the tracers' counts. ``dS3`` is the fractional excess of skewness."""
        shares = self.tracers.shifted([dz_lens])[0, : len(self._spread)]
        occupied = np.flatnonzero(abs(shares) > 1e-9)
        span = slice(occupied[0], occupied[-1] + 1)
        density = shares[span] / cosmology.geometry.dchi[span]
        moments = self._spread[span] @ cosmology.moments
        moments[0] *= density[:, None]
        moments[1] *= (max(1 + dS3, 0) * density**2)[:, None]
        field = LogNormal.from_moments(*(moments[:, :, 0] @ shares[span]).tolist())
        model = CountModel(self.mean_count, b, alpha0, alpha1)
        quantiles = split_by_counts(field, model, self.n_quantiles)
        response = quantile_response(quantiles.x, quantiles.weights)
        return SplitSky(
            cosmology.geometry, span, moments, field, response, quantiles.relative_counts
        )

    def signal(
        self,
        sky: SplitSky,
        *,
        dz_src: Sequence[float],
        b_src: Sequence[float],
        r: float = 1.0,
        a_ia: float = 0.0,
        eta_ia: float = 0.0,
    ) -> Array:
        """Return the prediction for each row, before the shear calibration."""
        if not dz_src:
            return sky.relative_counts[self._place]
        geometry = sky.geometry
        means = partial(quantile_means, sky.field, sky.response, sky.field.generator_correlation(r))
        n_bin, n_disc = self._to_shear.shape

        def depths(shares: Array, geometry: kernels.Geometry) -> Array:
            kernel = kernels.lensing_kernel(shares, geometry)
            if a_ia:
                kernel += a_ia * kernels.alignment_kernel(shares, geometry, eta_ia)
            return kernel * geometry.dchi

        shares = self.sources.shifted(dz_src)
        moments = depths(shares, geometry)[:, sky.span] @ sky.moments[:, :, 1:]
        convergence = means(*moments.reshape(2, -1)).reshape(self.n_quantiles, -1, n_bin, n_disc)
        if any(b_src):
            # Eq. III.18: each annulus around each quantile has its own source distribution.
            discs = sky.moments[:, :, 1:].reshape(2, -1, n_bin, n_disc).swapaxes(1, 2)
            within_edges = means(*discs[..., :2].reshape(2, -1))
            contrast = within_edges.reshape(self.n_quantiles, n_bin, -1, 2) @ self._to_mean
            for index in np.flatnonzero(b_src).tolist():
                excess = shares[index, sky.span] * np.maximum(b_src[index] * contrast[..., 0], -1)
                clustered = depths(excess, geometry.part(sky.span)).swapaxes(0, 1) @ discs
                clustered = clustered.swapaxes(1, 2) + moments[:, index].reshape(2, 1, n_bin, -1)
                clustered /= 1 + excess.sum(axis=-1, keepdims=True)
                mean = means(*clustered.reshape(2, self.n_quantiles, -1))
                convergence[:, index] = mean.reshape(-1, n_bin, n_disc)
        shear = np.einsum("qsbd,bd->qsb", convergence, self._to_shear)
        return np.append(shear, sky.relative_counts).take(self._place)

    def convergence_shifts(self, sky: SplitSky, dz_src: Sequence[float]) -> Array:
        """Return kappa0, the log-normal shift of each source bin's convergence in the aperture."""
        kernel = kernels.lensing_kernel(self.sources.shifted(dz_src), sky.geometry)
        covariance, third = sky.moments[:, :, 0] @ (kernel * sky.geometry.dchi)[:, sky.span].T
        return covariance / (sky.field.shift * sky.field.coupling(covariance, third))

    def aperture_moments(self, cosmology: SplitCosmology) -> Array:
        """Return each slice's <d_T^2> [Mpc] and <d_T^3> [Mpc^2], shape (2, n_z).

        They are zero at redshifts that no tracer can reach.
        """
        moments = cosmology.moments[:, :, 0] @ self._spread.T
        return np.pad(moments, ((0, 0), (0, len(self.sight.z) - len(self._spread))))

    def calibrate(self, signal: Array, m: Sequence[float]) -> Array:
        """Multiply the shear of each source bin by 1 + m."""
        return signal * np.array([*(1 + value for value in m), 1.0]).take(self._calibration)


def _check_limits(vector: DataVector, aperture: float, mean_count: float) -> None:
    if len(vector.lenses) != 1:
        raise InputError(
            f"{vector.origin} has {len(vector.lenses)} lens bins; a density-split file has one "
            "tracer sample, so write a file for each."
        )
    if not MIN_APERTURE_ARCMIN <= aperture <= 1200 or mean_count > MAX_MEAN_COUNT:
        raise InputError(
            f"{vector.origin} has {mean_count:g} galaxies in an aperture of {aperture:g} arcmin; "
            f"the limits are {MAX_MEAN_COUNT} galaxies and {MIN_APERTURE_ARCMIN:g} to 1200 arcmin."
        )
