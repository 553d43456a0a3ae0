"""Time every command, start-up included, at DES Y1's size and at larger ones.

Each CASE writes its simulated inputs to FOLDER/scale-CASE, which it empties first, and prints the
wall time, CPU time and peak memory of each command. With no CASE, all run, in about two hours.
"""

import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import click
import yaml


def run(command: str) -> None:
    """Time a command of this environment."""
    program, *arguments = shlex.split(command)
    start = time.perf_counter()
    with Path("log.txt").open("a") as log:
        child = subprocess.Popen(
            [Path(sys.executable).with_name(program), *arguments], stdout=log, stderr=log
        )
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise click.ClickException(f"`{command}` failed; see {Path('log.txt').absolute()}.")
    wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    print(f"{wall:8.1f} s {cpu:8.1f} s CPU {usage.ru_maxrss / 1e6:6.2f} GB  {command}", flush=True)


def apart(function: Callable[..., None], *arguments: Any) -> None:
    """Make inputs in another process, since a child inherits its parent's peak memory."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(function, *arguments).result()


def dump(name: str, **content: Any) -> None:
    """Write a configuration."""
    Path(name).write_text(yaml.safe_dump(content, sort_keys=False))


def start_up() -> None:
    """Time the commands whose cost has no size."""
    for program in ("lensplit", "lensplit-measure", "lensplit-covariance"):
        run(f"{program} --help")
    run("lensplit init yaml")
    run("lensplit blind init blinding.secret")
    run("cobaya-run yaml/des_br_blind.yaml --test")
    run("lensplit-measure example survey")
    run("lensplit-measure density-split survey/density_split.yaml --threads 1")
    run("lensplit-measure two-point survey/two_point.yaml --threads 1")


def fit(
    theory: dict[str, Any], likelihood: str, part: dict[str, Any], cuts: dict[str, Any]
) -> None:
    """Simulate ``covariance.fits``, fit the ``part`` of it blind, and examine the chain."""
    params = {
        name: {"prior": {"min": value / 2, "max": 1.5 * value}, "ref": value, "proposal": 0.002}
        for name, value in (("omegam", 0.3), ("sigma8", 0.8))
    }
    blinding = {"secret": "blinding.secret", "parameters": {"omegam": 0.002}}

    def configure(name: str, **options: Any) -> None:
        blocks = {"theory": theory, "likelihood": {likelihood: options}, "params": params}
        sampler = {"mcmc": {"max_samples": 1000, "max_tries": "1000d", "seed": 1}}
        dump(f"{name}.yaml", **blocks, sampler=sampler, output=f"chains/{name}")

    configure("template", data_file="covariance.fits", **cuts)
    configure("whole", data_file="data.fits", blinding=blinding)
    configure("part", data_file="data.fits", blinding=blinding, **part)
    run("lensplit blind init blinding.secret")
    run("lensplit simulate template.yaml -o data.fits")
    run("lensplit info data.fits")
    run("cobaya-run whole.yaml --test")
    run("cobaya-run part.yaml")
    run(f"mpirun -n 2 {Path(sys.executable).with_name('cobaya-run')} part.yaml -o chains/mpi")
    run("lensplit plot chains/part")
    run("lensplit plot chains/part --kind fit")
    run("lensplit goodness chains/part --fits 10")
    run("lensplit ppd chains/part whole.yaml --draws 1000")
    run("lensplit unblind chains/part --secret blinding.secret")
    apart(time_steps)


def time_steps() -> None:
    """Time the steps of ``whole.yaml`` in which everything moves, and only the last parameter."""
    import numpy as np

    from cobaya_tools.models import build_model, load_configuration
    from likelihoods.fitting import central_point

    model = build_model(load_configuration("whole.yaml"))
    centre = np.array(list(central_point(model).values()))
    bias = np.array([name in ("b", "b1") for name in model.prior.params])
    for label, moves in (("cosmology", 1), ("bias", bias)):
        points = centre * (1 + 1e-3 * moves * np.random.default_rng(0).random((300, len(centre))))
        start = time.process_time()
        assert all(np.isfinite(model.logposterior(point).logpost) for point in points)
        print(f"{(time.process_time() - start) / 0.3:8.2f} ms  a step in {label}", flush=True)


def write_layout(name: str) -> None:
    """Write the rows of a design, and the configuration of their covariance."""
    import simulated_surveys

    from lensplit.formats.sacc_file import write_sacc

    design = getattr(simulated_surveys, name)
    write_sacc(simulated_surveys.layout(design), "rows.fits")
    dump(
        "covariance.yaml",
        data_file="rows.fits",
        output="covariance.fits",
        area_deg2=design.area_deg2,
        lens_density_arcmin2=design.lens_densities,
        source_density_arcmin2=design.source_densities,
        sigma_e=0.28,
        kappa={"nside": 2048, "noise": 2e-7},
        params={f"b{n}": 1.7 for n in range(1, len(design.lens_edges))},
    )


def two_point_fit(name: str) -> None:
    """Attach a covariance to all rows of a design, and fit them."""
    apart(write_layout, name)
    run("lensplit-covariance two-point covariance.yaml")
    theory = {"cobaya_theories.Halofit": None, "cobaya_theories.Limber": None}
    fit(theory, "likelihoods.TwoPoint", {"statistics": ["xip", "xim", "gammat", "wtheta"]}, {})


def write_split(mean_count: float) -> None:
    """Write the bundled density-split file with another mean count."""
    from lensplit import read
    from lensplit.formats.sacc_file import write_sacc

    vector = read("des_density_split.fits")
    metadata = vector.metadata | {"mean_count": mean_count}
    write_sacc(replace(vector, metadata=metadata), "covariance.fits")


def split_fit(mean_count: float) -> None:
    """Fit a density split."""
    apart(write_split, mean_count)
    theory = {"cobaya_theories.Halofit": {"linear": "eisenstein_hu"}}
    theory["cobaya_theories.DensitySplit"] = {}
    fit(theory, "likelihoods.DensitySplit", {"source_bins": [1, 2]}, {})


def split_survey(area_deg2: float, mean_count: float, millions: float) -> None:
    """Draw a mock catalogue with three source bins, measure it, and make mocks of it."""
    survey: dict[str, Any] = {"area_deg2": area_deg2, "mean_count": mean_count, "sigma_e": 0.28}
    survey |= {"redshifts": [[0.526, 0.277], [0.744, 0.25], [0.967, 0.348]]}
    dump(
        "survey.yaml",
        params={"b": 1.54},
        survey=survey | {"sources_per_arcmin2": [millions / area_deg2 / 0.0108] * 3},
    )
    run("lensplit-covariance mock-catalogue survey.yaml .")
    run("lensplit-measure density-split density_split.yaml --threads 1")
    for count in (2, 12):
        dump(
            "mocks.yaml",
            measurement="density_split.yaml",
            params={"b": 1.54},
            n_mocks=count,
            n_kept_back=0,
            folder=f"mocks{count}",
        )
        print(f"  {count} mocks:")
        run("lensplit-covariance mocks mocks.yaml --processes 1 --overwrite")
    apart(compare_with_model)


def compare_with_model() -> None:
    """Print how far the catalogue's vector and the mean mock lie from the model."""
    import numpy as np

    from lensplit.formats.reader import read_vector

    vector = read_vector("with_covariance.fits")
    model, sigma = (
        vector.extras["mock_model"],
        np.diag(vector.extras["jackknife_covariance"]) ** 0.5,
    )
    for label, values in (("catalogue", vector.values), ("mean mock", vector.extras["mock_mean"])):
        shear, counts = np.split(values - model, [-5])
        print(
            f"  {label}: shear {np.sqrt(np.mean((shear / sigma[:-5]) ** 2)):.2f} jackknife sigma "
            f"rms from the model, counts within {abs(counts).max():.4f}"
        )
    assert vector.covariance is not None
    ratio = np.median(np.diag(vector.covariance) ** 0.5 / sigma)
    print(f"  errors of the mocks over the jackknife's: {ratio:.2f}", flush=True)


def write_catalogues(name: str, area_deg2: float) -> None:
    """Write the galaxies of a design on some area."""
    import simulated_surveys

    design = getattr(simulated_surveys, name)._replace(area_deg2=area_deg2)
    simulated_surveys.write_two_point_survey(design, Path())


def two_point_survey(name: str, area_deg2: float) -> None:
    """Measure all six statistics."""
    apart(write_catalogues, name, area_deg2)
    with Path("two_point.yaml").open("a") as config:
        config.write(f"n_patches: {round(area_deg2 / 13.21)}\n")
    run("lensplit-measure two-point two_point.yaml --threads 1")


CASES: dict[str, Callable[[], None]] = {
    "start-up": start_up,
    "fit-des": partial(two_point_fit, "DES"),
    "fit-lsst": partial(two_point_fit, "LSST_LIKE"),
    "fit-split": partial(split_fit, 44.2),
    "fit-split-dense": partial(split_fit, 2000),
    "split-des": partial(split_survey, 1321, 44.2, 20),
    "split-dense": partial(split_survey, 1321, 2000, 20),
    "split-wide": partial(split_survey, 15_000, 44.2, 200),
    "two-point-des": partial(two_point_survey, "DES", 1321),
    "two-point-lsst": partial(two_point_survey, "LSST_LIKE", 100),
}


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
def main(folder: Path, cases: tuple[str, ...]) -> None:
    """Run the cases, each in a fresh folder of its own."""
    folder = folder.absolute()
    for case in cases or CASES:
        print(case, flush=True)
        shutil.rmtree(place := folder / f"scale-{case}", ignore_errors=True)
        place.mkdir(parents=True)
        os.chdir(place)
        CASES[case]()


if __name__ == "__main__":
    main()
