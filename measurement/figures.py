"""Figures of a measurement. They show data alone, never a model."""

from collections import defaultdict

import healpy as hp
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from lensplit.arrays import Array
from lensplit.physics.quantiles import quantile_shares
from lensplit.vector.data import DataVector
from lensplit.vector.rows import STATISTICS
from measurement.density_split import SplitMeasurement
from measurement.results import null_tests

_MOST_IN_LEGEND = 20


def _figure(vector: DataVector, title: str, size: tuple[float, float]) -> Figure:
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(title + (" (simulated data)" if vector.simulated else ""))
    return figure


def _quantile_colours(n_quantiles: int) -> Array:
    return colormaps["coolwarm"](np.linspace(0, 1, n_quantiles)) * [0.9, 0.9, 0.9, 1]


def _curves(vector: DataVector, statistic: str) -> dict[tuple[int, ...], Array]:
    """Return the angles, values and errors of each (*bins, quantile) of a statistic."""
    assert vector.covariance is not None
    curves = defaultdict(list)
    for row, value, variance in zip(
        vector.rows, vector.values, np.diag(vector.covariance), strict=True
    ):
        if row.statistic == statistic:
            curves[*row.bins, row.quantile].append((row.theta, value, np.sqrt(variance)))
    return {key: np.transpose(points) for key, points in curves.items()}


def _angular_axes(axes: Axes, label: str) -> None:
    axes.axhline(0, color="0.6", linewidth=0.6)
    axes.set(xscale="log", xlabel=r"$\theta$ [arcmin]", ylabel=label)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())


def split_signals(vector: DataVector) -> Figure:
    """Draw the tangential shear of each quantile and source bin, above the cross shear."""
    n_sources, n_quantiles = len(vector.sources), vector.metadata["n_quantiles"]
    title = f"Shear around quantiles of counts in {vector.metadata['aperture_arcmin']:g} arcmin"
    figure = _figure(vector, title, (1.5 + 4.2 * n_sources, 6))
    grid = figure.subplots(
        2, n_sources, squeeze=False, sharex=True, sharey="row", height_ratios=(2, 1)
    )
    colours = _quantile_colours(n_quantiles)
    curves = _curves(vector, "split_shear").items()
    for ((_, source, quantile), curve), cross in zip(curves, null_tests(vector), strict=False):
        top, bottom = grid[:, source - 1]
        theta = curve[0] * (1 + 0.05 * (quantile / n_quantiles - 0.5))
        style = {"color": colours[quantile - 1], "markersize": 3, "linewidth": 1}
        top.errorbar(theta, *1e3 * curve[1:], fmt="o-", label=f"quantile {quantile}", **style)
        bottom.errorbar(theta, 1e3 * cross.values, 1e3 * cross.errors, fmt="o", **style)
        top.set_title(f"source bin {source}")
    for row, label in zip(grid, (r"$10^3\,\gamma_t$", r"$10^3\,\gamma_\times$"), strict=True):
        for axes in row:
            _angular_axes(axes, label)
            axes.label_outer()
    grid[0, 0].legend(frameon=False, fontsize="small")
    return figure


def split_quantiles(measurement: SplitMeasurement) -> Figure:
    """Draw each line of sight's likeliest quantile, and P(N) (Gruen et al., Figures 1 and 5)."""
    vector, lines, _, split = measurement
    n_quantiles = len(split.weights)
    colours = _quantile_colours(n_quantiles)
    figure = _figure(vector, f"Tracer counts within {lines.aperture_arcmin:g} arcmin", (12, 4.5))
    sky, histogram = figure.subplots(1, 2, width_ratios=(2, 1))

    ra, dec = lines.centres()
    # Cut the circle of RA in its widest gap, so that a survey across RA = 0 stays whole.
    degrees = np.unique(np.floor(ra))
    start = degrees[(np.diff(degrees, append=degrees[0] + 360).argmax() + 1) % len(degrees)]
    ra = (ra - start) % 360 + start
    ra -= 360 * (ra.max() > 360)
    margin = hp.nside2resol(lines.nside, arcmin=True) / 60
    left, right = ra.max() + margin, ra.min() - margin
    bottom, top = max(dec.min() - margin, -90), min(dec.max() + margin, 90)
    raster = np.meshgrid(np.linspace(left, right, 1500), np.linspace(bottom, top, 750))
    pixels = hp.ang2pix(lines.nside, *raster, lonlat=True)
    index = np.minimum(lines.pixels.searchsorted(pixels), len(lines.pixels) - 1)
    likeliest = np.where(lines.pixels[index] == pixels, split.weights.argmax(0)[index] + 1, np.nan)
    image = sky.imshow(
        likeliest,
        ListedColormap(colours),
        origin="lower",
        extent=(left, right, bottom, top),
        aspect=1 / max(np.cos(np.radians(dec.mean())), 0.1),
        interpolation="nearest",
        vmin=0.5,
        vmax=n_quantiles + 0.5,
    )
    sky.set(xlabel="RA [deg]", ylabel="declination [deg]")
    figure.colorbar(image, label="quantile", ticks=range(1, n_quantiles + 1), shrink=0.7)

    stacked = np.cumsum(quantile_shares(split.p_count, n_quantiles) * split.p_count, axis=0)
    edges = np.arange(len(split.p_count) + 1) - 0.5
    for heights, colour in zip(stacked[::-1], colours[::-1], strict=True):
        histogram.stairs(heights, edges, fill=True, color=colour)
    low, high = np.cumsum(split.p_count).searchsorted([1e-4, 1 - 1e-4])
    histogram.set(xlabel="$N$ after masking", ylabel="$P(N)$", xlim=(low - 1, high + 1))
    return figure


def two_point_signals(vector: DataVector) -> Figure:
    """Draw each statistic times the angle, with one curve for each pair of bins."""
    n_columns = min(len(vector.statistics), 3)
    n_rows = -(-len(vector.statistics) // n_columns)
    figure = _figure(vector, "Two-point functions", (0.5 + 4.2 * n_columns, 0.5 + 3.3 * n_rows))
    for number, statistic in enumerate(vector.statistics, 1):
        axes = figure.add_subplot(n_rows, n_columns, number)
        curves = _curves(vector, statistic)
        colours = colormaps["viridis"](np.linspace(0, 0.9, len(curves)))
        for (key, (theta, values, errors)), colour in zip(curves.items(), colours, strict=True):
            label = str(key[0]) if statistic.endswith("kappa") else f"{key[0]},{key[1]}"
            style = {"color": colour, "markersize": 3, "linewidth": 1, "label": label}
            axes.errorbar(theta, theta * values, theta * errors, fmt="o-", **style)
        _angular_axes(axes, rf"$\theta\,{STATISTICS[statistic].label}$ [arcmin]")
        # The colours run in order, so a few can stand for many.
        named = axes.containers[:: -(-len(curves) // _MOST_IN_LEGEND)]
        columns = 1 + len(named) // 6
        axes.legend(handles=named, frameon=False, fontsize="x-small", ncols=columns, title="bins")
    return figure
