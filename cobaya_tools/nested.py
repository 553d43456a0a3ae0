"""A Cobaya sampler for the evidence."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from cobaya_tools import evaluation
from cobaya_tools.weighted import WeightedSampler
from lensplit.arrays import Array
from lensplit.formats.atomic import atomic_path
from lensplit.formats.reading import reading

_BATCH = 200  # fixed, so that a seed gives the same run on any number of processes
_BOUND_BYTES = 300_000  # about what a bound and its network take in a checkpoint


class Nautilus(WeightedSampler):
    """Integrate the likelihood, times any external priors, over the one-dimensional priors."""

    n_live: int
    f_live: float
    n_networks: int
    discard_exploration: bool
    checkpoint_every: float

    _at_resume_prefer_new = ("version", "n_eff", "processes", "checkpoint_every", "seed")

    _limits: ClassVar = WeightedSampler._limits | {
        "n_live": (int, 100, 100_000),
        "f_live": (int | float, 1e-6, 1),
        "n_networks": (int, 0, 64),
    }

    @classmethod
    def checkpoint_suffix(cls) -> str:
        """Name nautilus's own file."""
        return ".nautilus.hdf5"

    def _from_cube(self, cube: Array) -> Array:
        inside = cube.clip(1e-16, 1 - 1e-16)
        return np.transpose([pdf.ppf(inside[:, i]) for i, pdf in enumerate(self.model.prior.pdf)])

    def sample(self, evaluate: evaluation.Batch) -> None:
        """Run nautilus in spells, with a checkpoint after each."""
        import nautilus

        n_terms = len(self.model.prior) + len(self.model.likelihood)

        def likelihood(cube: Array) -> tuple[Array, ...]:
            table = evaluate(self._from_cube(cube))
            return table[:, 1:n_terms].sum(axis=1), *table.T

        checkpoint = self.path(self.checkpoint_suffix()) if self.output else None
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
        cube, ln_weights, _, blobs = sampler.posterior(return_blobs=True)
        self.store(
            *(self._from_cube(cube), np.exp(ln_weights), np.array(blobs.tolist())),
            logZ=float(sampler.log_z),
            logZstd=float(sampler.n_eff**-0.5),
            n_calls=int(sampler.n_like),
        )

    def _save(self, sampler: Any, path: Path) -> None:
        size = 8 * sampler.n_like * (
            sampler.n_dim + evaluation.table_width(self.model) + 1
        ) + _BOUND_BYTES * len(sampler.bounds)
        with atomic_path(path, overwrite=True) as scratch:
            # HDF5 crashes the process if the disk fills under it, so try for the room first.
            scratch.write_bytes(bytes(2 * size))
            scratch.unlink()
            sampler.write(scratch)
