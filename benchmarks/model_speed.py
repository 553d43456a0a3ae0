"""Time the Python interface beside a step through Cobaya, on one thread.

With --against, the step is also that of another checkout, such as release 0.2.0. Times are CPU
times, taken in turns, so that other load on the machine hardly changes their ratios.
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np

import lensplit
from cobaya_tools.models import build_model, load_configuration
from likelihoods.fitting import start_from_priors

ROOT = Path(__file__).parent.parent
SIZE = 256
# Run in a checkout, it times the steps at the points in a file each time that it is asked.
STEPPER = """
import logging, sys, time, numpy
from cobaya_tools.models import build_model, load_configuration
logging.disable(logging.WARNING)
model = build_model(load_configuration(sys.argv[1]))
for line in sys.stdin:
    points = numpy.fromstring(line, sep=" ").reshape(-1, model.prior.d())
    start = time.process_time()
    assert all(model.logposterior(point).logpost > -numpy.inf for point in points)
    print(time.process_time() - start, flush=True)
"""
FIRST_USE = """
import time
start = time.perf_counter()
import lensplit
model = lensplit.Model(lensplit.read("des_5x2pt.fits"))
model.predict(dict(omegam=0.3, sigma8=0.8, b1=1, b2=1, b3=1, b4=1, b5=1))
print(time.perf_counter() - start)
"""


def stepper(checkout: Path, name: str) -> Callable[[Any], float]:
    """Return a function that gives the CPU time of a checkout's steps at some points."""
    process: Any = subprocess.Popen(
        [sys.executable, "-c", STEPPER, f"yaml/{name}.yaml"],
        cwd=checkout,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )

    def seconds(points: Any) -> float:
        print(*points.ravel(), file=process.stdin, flush=True)
        return float(process.stdout.readline())

    return seconds


def seconds(function: Callable[[Any], Any], argument: Any) -> float:
    """Return the CPU time of one call."""
    start = time.process_time()
    function(argument)
    return time.process_time() - start


@click.command(help=__doc__)
@click.option("--against", type=click.Path(exists=True, path_type=Path), default=ROOT)
@click.option("--memory", default=100_000, show_default=True, help="The largest batch.")
def main(against: Path, memory: int) -> None:
    """Run every comparison."""
    rng = np.random.default_rng(0)
    for name in ("des_5x2pt", "des_br", "des_alpha_s3"):
        info = load_configuration(ROOT / f"yaml/{name}.yaml")
        cobaya = build_model(info)
        (like,) = cobaya.likelihood.values()
        linear = info["theory"]["cobaya_theories.Halofit"]["linear"]
        models = [
            lensplit.Model(like.vector, linear=linear, precision=p) for p in ("double", "single")
        ]
        names, (centre, scales) = cobaya.prior.params, start_from_priors(cobaya)
        theirs, ours = stepper(against, name), stepper(ROOT, name)
        for label, moves in (("cosmology", ""), ("n(z) and b", ("dz", "b")), ("m", "m")):
            widths = [0.3 * scales[n] * n.startswith(moves) for n in names]
            rounds = []
            for _ in range(9):
                points = [*centre.values()] + widths * rng.uniform(-1, 1, (SIZE, len(names)))
                batch = dict(zip(names, points.T, strict=True))
                batches = [seconds(model.predict, batch) for model in models if not moves]
                rounds.append([theirs(points), ours(points), *batches])
            times = np.array(rounds) * 1e3 / SIZE
            ratios = np.median(times / times[:, :1], axis=0)
            kinds = ("peer", "step", "batch", "single-precision batch")
            cells = zip(kinds, np.median(times, axis=0), ratios, strict=False)
            click.echo(
                f"{name}, {label}: " + ", ".join(f"{k} {t:.3f} ms ({r:.2f})" for k, t, r in cells)
            )
        for size in (1000, memory)[: 2 * (name != "des_alpha_s3")]:
            batch = centre | {"omegam": np.linspace(0.25, 0.35, size)}
            tracemalloc.start()
            kept = models[1].predict(batch).nbytes
            extra = tracemalloc.get_traced_memory()[1] - kept
            tracemalloc.stop()
            click.echo(f"{name}, {size} points: {extra / 1e6:.1f} MB beyond the result")
    walls = [float(subprocess.check_output([sys.executable, "-c", FIRST_USE])) for _ in range(7)]
    click.echo(f"The import, a read and a first prediction: {np.median(walls):.2f} s")


if __name__ == "__main__":
    main()
