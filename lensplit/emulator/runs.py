"""The CAMB runs that train and validate the emulator, each saved as it finishes."""

from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
from scipy.stats import qmc
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from lensplit.emulator.boltzmann import Densities, Transfer, run_camb
from lensplit.emulator.domain import PRIOR, cold_fraction
from lensplit.formats.atomic import atomic_path
from lensplit.formats.reading import reading
from lensplit.processes import on_workers


def training_points(count: int) -> list[Densities]:
    """Return the first ``count`` points of a fixed sequence that fills the domain and a rim."""
    cube = 2 * qmc.Sobol(4, seed=1).random_base2(int(np.log2(count)) + 2) - 1
    # Extra points near the faces hold a polynomial down where it would swing most.
    cube = 1.02 * (cube + np.sin(np.pi * cube / 2)) / 2
    low, high = (np.append(np.log(end[:3]), np.sqrt(end[3])) for end in np.transpose(PRIOR))
    warped = (cube * (high - low) + low + high) / 2
    points = [Densities(*np.append(np.exp(row[:3]), row[3] ** 2).tolist()) for row in warped]
    return [point for point in points if cold_fraction(point) > 0.2][:count]


def prior_draws(count: int, seed: int) -> list[Densities]:
    """Draw from the flat prior of DES & SPT (2019), Table 1."""
    low, high = np.transpose(PRIOR)
    rows = np.random.default_rng(seed).uniform(low, high, size=(count, 4))
    return [Densities(*row) for row in rows.tolist()]


def _run_path(folder: Path, point: Densities) -> Path:
    # Releases of CAMB differ by more than the emulator's error, so their runs must not mix.
    values = "_".join(f"{value:.10g}" for value in point)
    return folder / f"camb-{version('camb')}_{values}.npz"


def _run_and_save(folder: Path, point: Densities) -> None:
    import camb  # noqa: F401 (its OpenMP library must be loaded to be limited)

    with threadpool_limits(1):
        transfer = run_camb(point)
    with atomic_path(_run_path(folder, point), overwrite=True) as scratch:
        np.savez(scratch, k=transfer.k, matter=transfer.matter)


def _load(path: Path) -> Transfer:
    with reading(path, "a CAMB run; delete it to run it again"), np.load(path) as stored:
        return Transfer(stored["k"], stored["matter"])


def solve_all(points: list[Densities], folder: Path, processes: int) -> list[Transfer]:
    """Return CAMB's result at each point, running only those that ``folder`` lacks."""
    missing = [point for point in points if not _run_path(folder, point).exists()]
    with on_workers(partial(_run_and_save, folder), min(processes, len(missing))) as run_all:
        done = len(points) - len(missing)
        for _ in tqdm(run_all(missing), desc="CAMB", total=len(points), initial=done):
            pass
    return [_load(_run_path(folder, point)) for point in points]
