"""Time a likelihood step through ``model.logposterior``, beside its peer, on one thread.

Needs the DES Y1 data in Cobaya's packages folder, and pyccl. Times are CPU times, and ours and the
peer's are taken in turns, so that other load on the machine hardly changes their ratio.
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import logging
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np
import pyccl
from cobaya.model import Model, get_model
from scipy.linalg import block_diag

from cobaya_tools.models import build_model, central_point, load_configuration
from lensplit.formats.kappa_filter import BeamFilter
from lensplit.formats.rows import Row
from lensplit.formats.sacc_file import write_sacc

YAML = Path(__file__).parent.parent / "yaml"
RNG = np.random.default_rng(0)
Step = Callable[[], Any]


def stepper(model: Model, moves: Callable[[str], bool]) -> Step:
    """Return a call of the posterior at which the chosen parameters are new each time."""
    centre = np.array(list(central_point(model).values()))
    scales = [
        (info["proposal"] or 0) * moves(name)
        for name, info in model.parameterization.sampled_params_info().items()
    ]
    points = iter(centre + 0.3 * np.array(scales) * RNG.uniform(-1, 1, (50_000, len(centre))))

    def step() -> None:
        if not np.isfinite(model.logposterior(next(points)).logpost):
            raise RuntimeError("a rejected point would flatter the timing")

    step()
    return step


def five_by_two(packages_path: str, folder: Path) -> Model:
    """Return the real 3x2pt model with both cross-correlations, whose values do not matter here."""
    info = load_configuration(YAML / "real_des_y1_3x2pt.yaml") | {"packages_path": packages_path}
    vector = build_model(info).likelihood["likelihoods.TwoPoint"].vector
    theta = np.geomspace(2.5, 250, 41)[1::2].tolist()
    sizes = {"galaxy_cmbkappa": 5, "shear_cmbkappa": 4}
    rows = [Row(name, (i + 1, 1), t) for name, n in sizes.items() for i in range(n) for t in theta]
    extended = replace(
        vector,
        rows=vector.rows + tuple(rows),
        values=np.append(vector.values, np.zeros(len(rows))),
        covariance=block_diag(vector.covariance, np.eye(len(rows))),
        kappa_filter=BeamFilter(fwhm_arcmin=5.4, ell_min=30, ell_max=3000).tabulate(),
    )
    write_sacc(extended, folder / "5x2pt.fits")
    info["likelihood"]["likelihoods.TwoPoint"] |= {
        "data_file": str(folder / "5x2pt.fits"),
        "statistics": None,
    }
    return build_model(info)


def cobaya_des(packages_path: str, *others: str) -> Model:
    """Return Cobaya's own DES Y1 likelihood on CAMB."""
    sampled = {"ombh2": 0.0228, "omch2": 0.105, "H0": 69.0, "As": 2.5e-9, "ns": 0.97, "mnu": 0.08}
    return get_model(
        {
            "likelihood": dict.fromkeys(["des_y1.joint", *others]),
            "theory": {
                "camb": {
                    "path": "global",
                    "extra_args": {"halofit_version": "takahashi", "num_massive_neutrinos": 3},
                }
            },
            "params": {
                name: {"prior": {"min": value / 2, "max": 1.5 * value}, "proposal": value / 50}
                for name, value in sampled.items()
            },
            "packages_path": packages_path,
            "debug": logging.ERROR,
        }
    )


def ccl_set_up() -> None:
    """Compute CCL's Eisenstein-Hu and halofit spectra for a new cosmology."""
    pyccl.Cosmology(
        Omega_c=RNG.uniform(0.23, 0.25),
        Omega_b=0.047,
        h=0.7,
        n_s=0.96,
        sigma8=0.82,
        transfer_function="eisenstein_hu",
        matter_power_spectrum="halofit",
    ).compute_nonlin_power()


def compare(label: str, ours: Step, peer: Step, peer_calls: int) -> None:
    """Print the median of seven rounds."""

    def milliseconds(step: Step, calls: int) -> float:
        start = time.process_time()
        for _ in range(calls):
            step()
        return 1e3 * (time.process_time() - start) / calls

    fast, slow = np.median(
        [(milliseconds(ours, 300), milliseconds(peer, peer_calls)) for _ in range(7)], axis=0
    )
    click.echo(f"{label:34}{fast:9.3f} ms   peer {slow:8.1f} ms   {slow / fast:6.0f}x")


@click.command(help=__doc__)
@click.option("--packages-path", default="packages", show_default=True)
def main(packages_path: str) -> None:
    """Run every comparison."""
    with tempfile.TemporaryDirectory() as folder:
        ours = five_by_two(packages_path, Path(folder))
    peer = cobaya_des(packages_path)
    compare("5x2pt, cosmology", stepper(ours, bool), stepper(peer, bool), 1)
    amplitudes = stepper(ours, lambda name: name[0] in "bm" or name == "A_IA")
    peer_amplitudes = stepper(peer, lambda name: name.startswith(("DES_b", "DES_m", "DES_AIA")))
    compare("5x2pt, only b, m and A_IA", amplitudes, peer_amplitudes, 10)
    for name in ("des_br", "des_alpha_s3"):
        split = build_model(load_configuration(YAML / f"{name}.yaml"))
        compare(f"{name}, cosmology", stepper(split, bool), ccl_set_up, 1)


if __name__ == "__main__":
    main()
