"""Validations that take too long for the tests."""

import logging
from pathlib import Path
from typing import Any

import click
import numpy as np
from cobaya.model import Model
from cobaya.yaml import yaml_load_file
from tqdm import tqdm

from cobaya_tools.chains import Chain, load_chain
from cobaya_tools.models import build_model, load_configuration
from lensplit.arrays import Array
from lensplit.command import Commands
from likelihoods.planck_lensing import fixed_cmb_spectra

SHARED = Path(__file__).parent.parent / "yaml" / "shared"
packages_option = click.option("--packages-path", default="packages", show_default=True)


@click.group(cls=Commands, help=__doc__)
def main() -> None:
    """Keep Cobaya quiet."""
    logging.disable(logging.INFO)


def on_camb(info: dict[str, Any], **extra_args: Any) -> dict[str, Any]:
    """Return a configuration with Cobaya's camb in place of Halofit."""
    theory = {name: options for name, options in info["theory"].items() if "Halofit" not in name}
    theory["camb"] = yaml_load_file(str(SHARED / "camb_theory.yaml"))
    theory["camb"]["extra_args"] |= extra_args
    params = dict(info["params"])
    for name, extra in yaml_load_file(str(SHARED / "camb_params.yaml")).items():
        params[name] = params.get(name, {}) | extra
    return info | {"theory": theory, "params": params}


def draws(run: Chain, count: int) -> Array:
    """Return the indices of equally weighted samples, spread along the chain."""
    cumulative = np.cumsum(run.samples.weights)
    return np.searchsorted(cumulative, (np.arange(count) + 0.5) / count * cumulative[-1])


def chi2(model: Model, run: Chain, index: int) -> float:
    """Return the chi-squared of one sample."""
    point = {name: run.samples[name][index] for name in model.prior.params}
    return -2 * model.loglike(point, return_derived=False)


@main.command()
@click.argument("configurations", nargs=-1, required=True)
@click.option("--count", default=10_000, show_default=True)
@packages_option
def prior_draws(configurations: tuple[str, ...], count: int, packages_path: str) -> None:
    """Count the finite likelihoods and rejections among draws from each prior."""
    for path in configurations:
        model = build_model(load_configuration(path) | {"packages_path": packages_path})
        points = model.prior.sample(count, random_state=np.random.default_rng(1))
        with np.errstate(divide="raise", invalid="raise", over="raise"):
            values = np.array([model.logposterior(p).logpost for p in tqdm(points, disable=None)])
        finite, rejected = np.isfinite(values).sum(), np.isneginf(values).sum()
        click.echo(f"{path}: {finite} finite and {rejected} rejected of {count}")


@main.command()
@click.argument("configuration")
@click.argument("chain")
@click.option("--count", default=200, show_default=True)
@packages_option
def reweight(configuration: str, chain: str, count: int, packages_path: str) -> None:
    """Importance-reweight samples of CHAIN, a run of CONFIGURATION, with CAMB itself."""
    run, info = load_chain(chain), load_configuration(configuration)
    info["packages_path"] = packages_path
    ours, camb = build_model(info), build_model(on_camb(info))
    index = draws(run, count)
    change = np.array([chi2(camb, run, i) - chi2(ours, run, i) for i in tqdm(index, disable=None)])
    click.echo(f"Change of chi2: mean {change.mean():+.3f}, rms about it {change.std():.3f}")
    for name in ("omegam", "S8"):
        values = run.samples[name][index]
        shift = np.average(values, weights=np.exp(-change / 2)) - values.mean()
        click.echo(f"{name} moves by {shift / run.samples.std(name):+.4f} sigma")


@main.command()
@click.argument("chain")
@click.option("--count", default=20, show_default=True)
@click.option("--data-2015", type=click.Path(exists=True, resolve_path=True), required=True)
@packages_option
def planck_lensing(chain: str, count: int, data_2015: str, packages_path: str) -> None:
    """Compare PlanckLensing with Cobaya's likelihood on CAMB, at samples of CHAIN."""
    from cobaya.likelihoods.base_classes import CMBlikes

    run = load_chain(chain)
    info = load_configuration(SHARED.parent / "real_planck_lensing.yaml")
    info["packages_path"] = packages_path
    ours = build_model(info)
    old = build_model(
        info | {"likelihood": {"likelihoods.PlanckLensing": {"data_file": data_2015}}}
    )
    theirs = info | {"likelihood": {"planck_2018_lensing.CMBMarged": None}}
    camb = build_model(on_camb(theirs, lens_potential_accuracy=2))
    cobaya_2015 = CMBlikes({"dataset_file": data_2015})
    differences = []
    for index in tqdm(draws(run, count), disable=None):
        new = chi2(ours, run, index) - chi2(camb, run, index)
        lensing = camb.provider.get_Cl(ell_factor=True)["pp"]
        loglike = cobaya_2015.log_likelihood(fixed_cmb_spectra(2048) | {"pp": lensing})
        differences.append((new, chi2(old, run, index) + 2 * loglike))
    for release, values in zip((2018, 2015), np.transpose(differences), strict=True):
        click.echo(f"{release}: chi2 differs by {abs(values).max():.3f} at most")


if __name__ == "__main__":
    main()
