"""A Cobaya sampler for the evidence."""

import re
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from cobaya import mpi
from cobaya.collection import SampleCollection
from cobaya.log import LoggedError
from cobaya.sampler import Sampler

from cobaya_tools import evaluation
from cobaya_tools.chain_files import write_samples
from lensplit import __version__
from lensplit.arrays import Array
from lensplit.formats.atomic import atomic_path, write_text
from lensplit.formats.reading import reading

_CHECKPOINT = ".nautilus.hdf5"
_BATCH = 200  # fixed, so that a seed gives the same run on any number of processes
_BOUND_BYTES = 300_000  # about what a bound and its network take in a checkpoint
_NEGLIGIBLE = 1e-6  # the share of the posterior in the lightest samples, which are not written
_LIMITS: dict[str, tuple[Any, float, float]] = {
    "n_live": (int, 100, 100_000),
    "n_eff": (int | float, 0, 10_000_000),
    "f_live": (int | float, 1e-6, 1),
    "n_networks": (int, 0, 64),
    "processes": (int, 1, _BATCH),
}


class Nautilus(Sampler):
    """Integrate the likelihood, times any external priors, over the one-dimensional priors."""

    n_live: int
    n_eff: float
    f_live: float
    n_networks: int
    discard_exploration: bool
    processes: int
    checkpoint_every: float

    _at_resume_prefer_new = ("version", "n_eff", "processes", "checkpoint_every", "seed")

    def initialize(self) -> None:
        """Check the options."""
        for name, (kind, least, most) in _LIMITS.items():
            if not (isinstance(value := getattr(self, name), kind) and least <= value <= most):
                number = "whole number" if kind is int else "number"
                raise LoggedError(
                    self.log,
                    "`%s` is %r; give a %s from %s to %s.",
                    name,
                    value,
                    number,
                    least,
                    most,
                )
        if not self.model.prior.d():
            raise LoggedError(self.log, "No parameter is sampled; give one a prior.")
        self._width = evaluation.table_width(self.model)
        self.collection: SampleCollection | None = None
        self.evidence: dict[str, float] = {}

    def get_version(self) -> str:
        """Return the version of lensplit."""
        return __version__

    @classmethod
    def output_files_regexps(
        cls, output: Any, info: Any = None, minimal: bool = False
    ) -> list[Any]:
        """Name the outputs, so that Cobaya replaces them only with --force."""
        ours = "|".join(re.escape(suffix[1:]) for suffix in (_CHECKPOINT, ".logZ"))
        patterns = [
            output.collection_regexp(name=None),
            re.compile(f"{output.prefix_regexp_str}({ours})$"),
        ]
        return [(pattern, None) for pattern in patterns]

    def _path(self, suffix: str) -> Path:
        return Path(self.output.folder) / (self.output.prefix + suffix)

    def _from_cube(self, cube: Array) -> Array:
        inside = cube.clip(1e-16, 1 - 1e-16)
        return np.transpose([pdf.ppf(inside[:, i]) for i, pdf in enumerate(self.model.prior.pdf)])

    def run(self) -> None:
        """Sample on the root, while any other ranks evaluate."""
        here = partial(evaluation.evaluate, self.model)
        if not mpi.is_main_process():
            evaluation.serve(here)
        elif mpi.more_than_one_process():
            with evaluation.on_ranks(here) as evaluate:
                self._sample(evaluate)
        else:
            with evaluation.on_processes(self.model, self.processes) as evaluate:
                self._sample(evaluate)

    def _sample(self, evaluate: evaluation.Batch) -> None:
        import nautilus

        n_terms = len(self.model.prior) + len(self.model.likelihood)

        def likelihood(cube: Array) -> tuple[Array, ...]:
            table = evaluate(self._from_cube(cube))
            return table[:, 1:n_terms].sum(axis=1), *table.T

        checkpoint = self._path(_CHECKPOINT) if self.output else None
        stored = checkpoint if checkpoint and checkpoint.exists() else None
        with reading(stored, "a checkpoint") if stored else nullcontext():
            sampler = nautilus.Sampler(
                lambda cube: cube,
                likelihood,
                n_dim=max(self.model.prior.d(), 2),  # nautilus needs two; a spare one is ignored
                n_live=self.n_live,
                n_networks=self.n_networks,
                n_batch=_BATCH,
                vectorized=True,
                seed=int(self.random_state.integers(2**32)),
                filepath=stored,
            )
        sampler.filepath = None  # its own writing is not atomic
        finished = False
        while not finished:
            finished = sampler.run(
                f_live=self.f_live,
                n_eff=self.n_eff,
                discard_exploration=self.discard_exploration,
                timeout=max(self.checkpoint_every, 0.01),
            )
            if checkpoint and sampler.n_like:
                self._save(sampler, checkpoint)
            if sampler.explored:
                stage = f"{sampler.n_eff:.0f} of {self.n_eff:.0f} effective samples"
            else:
                stage = f"live share {sampler.f_live or 1:.3f}, to fall to {self.f_live}"
            self.log.info("%d calls, %d bounds, %s.", sampler.n_like, len(sampler.bounds), stage)
        self._store(sampler)

    def _save(self, sampler: Any, path: Path) -> None:
        size = 8 * sampler.n_like * (sampler.n_dim + self._width + 1) + _BOUND_BYTES * len(
            sampler.bounds
        )
        with atomic_path(path, overwrite=True) as scratch:
            # HDF5 crashes the process if the disk fills under it, so try for the room first.
            scratch.write_bytes(bytes(2 * size))
            scratch.unlink()
            sampler.write(scratch)

    def _store(self, sampler: Any) -> None:
        cube, ln_weights, _, blobs = sampler.posterior(return_blobs=True)
        order = np.argsort(ln_weights)
        kept = np.sort(order[np.cumsum(np.exp(ln_weights[order])) > _NEGLIGIBLE])
        table = np.array(blobs[kept].tolist())
        self.collection = SampleCollection(self.model, name="1", sample_type="nested")
        points, weights = self._from_cube(cube[kept]), np.exp(ln_weights[kept])
        evaluation.add_samples(self.collection, self.model, points, weights, table)
        self.evidence = {
            "logZ": float(sampler.log_z),
            "logZstd": float(sampler.n_eff**-0.5),
            "log_normalisation": float(
                sum(
                    getattr(like, "log_normalisation", 0) for like in self.model.likelihood.values()
                )
            ),
            "n_calls": int(sampler.n_like),
        }
        self.log.info("logZ = %(logZ).3f +- %(logZstd).3f", self.evidence)
        if self.output:
            write_samples(self.collection.data, self._path(".1.txt"))
            text = yaml.safe_dump(self.evidence, sort_keys=False)
            write_text(self._path(".logZ"), text, overwrite=True)

    def samples(self, to_getdist: bool = False, **_: Any) -> Any:
        """Return the weighted samples, on the root."""
        if to_getdist and self.collection is not None:
            return self.collection.to_getdist(model=self.model)
        return self.collection

    def products(self, **options: Any) -> dict[str, Any]:
        """Return the samples and the evidence, on the root."""
        return {"sample": self.samples(**options), **self.evidence}
