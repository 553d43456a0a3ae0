"""Compare the analytic two-point covariance with DES Y1's official one.

Also fits the amplitude of the real cross-correlations.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np
import yaml
from scipy.stats import chi2
from threadpoolctl import threadpool_limits

from covariance.two_point.analytic import analytic_covariance
from covariance.two_point.des_y1 import DES_Y1
from covariance.two_point.settings import Survey
from lensplit.arrays import Array
from lensplit.formats.reader import read_vector
from lensplit.inference.gaussian import Gaussian
from lensplit.model.model import Model
from lensplit.vector.cuts import select_two_point
from lensplit.vector.data import DataVector
from lensplit.vector.rows import TWO_POINT

YAML = Path(__file__).parent.parent / "yaml"
CROSS = ["galaxy_cmbkappa", "shear_cmbkappa"]


def error_ratios(official: DataVector, ours: Array) -> dict[str, Array]:
    """Return our errors over the official ones, by statistic."""
    assert official.covariance is not None
    ratios = np.sqrt(np.diag(ours) / np.diag(official.covariance))
    statistics = np.array([row.statistic for row in official.rows])
    return {name: ratios[statistics == name] for name in official.statistics}


def fisher_errors(vector: DataVector, covariances: list[Array]) -> Array:
    """Return the errors on S8 and Omega_m under each covariance, with the priors of Table 1.

    A flat prior enters as a Gaussian of the same variance.
    """
    priors: dict[str, Any] = {}
    for part in ("cosmology", "des"):
        priors |= yaml.safe_load((YAML / "priors" / f"two_point_{part}.yaml").read_text())
    priors = {name: entry["prior"] for name, entry in priors.items() if "prior" in entry}
    two_point = Model(vector)

    def observables(name: str, step: float) -> Array:
        point = DES_Y1.params | {name: DES_Y1.params.get(name, 0) + step}
        s8 = two_point.derived(point)["S8"]
        return np.append([s8, point["omegam"]], two_point.predict(point))

    slopes = []  # per prior width
    for name, prior in priors.items():
        width = prior.get("scale") or (prior["max"] - prior["min"]) / 12**0.5
        slopes.append((observables(name, width / 50) - observables(name, -width / 50)) * 25)
    derived, model = np.split(np.transpose(slopes), [2])
    errors = []
    for covariance in covariances:
        gaussian = Gaussian(replace(vector, covariance=covariance))
        whitened = np.array([gaussian.whiten(slope) for slope in model.T])
        fisher = whitened @ whitened.T + np.eye(len(priors))
        errors.append(np.sqrt(np.diag(derived @ np.linalg.solve(fisher, derived.T))))
    return np.array(errors)


def amplitude_fit(vector: DataVector) -> dict[str, float]:
    """Compare rows with the model at the parameters that fit the 3x2pt data."""
    gaussian = Gaussian(vector)
    data = gaussian.whiten(vector.values)
    model = gaussian.whiten(Model(vector).predict(DES_Y1.params))
    misfit, norm = np.sum((data - model) ** 2), np.linalg.norm(model)
    return {
        "rows": len(data),
        "chi2": misfit,
        "p": chi2.sf(misfit, len(data)),
        "S/N": data @ model / norm,
        "amplitude": data @ model / norm**2,
        "error": 1 / norm,
    }


@click.command()
@click.argument("data_file", type=click.Path(exists=True, path_type=Path))
@click.option("--mask", type=click.Path(exists=True), help="Also compare with this footprint.")
def main(data_file: Path, mask: str | None) -> None:
    """DATA_FILE is the output of ``lensplit-covariance des-y1-planck``."""
    joint = read_vector(data_file)
    official = select_two_point(joint, [name for name in TWO_POINT if name not in CROSS])
    assert official.covariance is not None
    variants: dict[str, dict[str, Any]] = {"all terms": {}, "Gaussian": {"halo_model": False}}
    variants |= {"all terms, with the mask": {"mask": mask, "area_deg2": None}} if mask else {}
    ours = [
        analytic_covariance(official, Survey(**DES_Y1.model_dump() | changes)).total
        for changes in variants.values()
    ]
    reference, *errors = fisher_errors(official, [official.covariance, *ours])
    click.echo(f"Official errors on S8 and Omega_m: {reference.round(4)}")
    for label, matrix, error in zip(variants, ours, errors, strict=True):
        click.echo(f"{label}: over the official errors {(error / reference).round(3)}")
        for name, ratios in error_ratios(official, matrix).items():
            click.echo(f"  {name}: min, median, max {np.quantile(ratios, [0, 0.5, 1]).round(3)}")

    cuts = yaml.safe_load((YAML / "shared" / "des_y1_cuts.yaml").read_text())
    selections = [(names, cuts) for names in (CROSS[:1], CROSS[1:], CROSS, joint.statistics)]
    for names, cut in (*selections, (CROSS, None)):
        fit = amplitude_fit(select_two_point(joint, names, cut))
        click.echo(f"{' + '.join(names)}: " + ", ".join(f"{k} {v:.4g}" for k, v in fit.items()))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
