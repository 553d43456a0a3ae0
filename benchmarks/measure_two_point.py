"""What TreeCorr's tolerances cost in accuracy and time, on a small simulated survey."""

import time

import numpy as np

from measurement.correlations import Correlator
from measurement.jackknife import jackknife_covariance, patch_centres
from measurement.settings import Angles
from measurement.toy_survey import round_mask, toy_survey


def main() -> None:
    """Compare xi+, xi- and gamma_t at several slops with exact pair sums, on one thread."""
    survey = toy_survey(round_mask(3), sources_per_bin=15_000)
    centres = patch_centres(survey.tracers.galaxies, 20)
    exact = sigma = exact_cpu = None
    for slops in ((0, 0), (0.02, 0.1), (0.1, 0.1), (0.3, 0.1), (1, 0.1)):
        correlator = Correlator(Angles().edges, centres, *slops)
        lenses = correlator.divide(survey.tracers.galaxies)
        sources = correlator.divide(survey.sources[0].galaxies)
        start = time.process_time()
        shear, around = (correlator.mean(first, sources).signals for first in (sources, lenses))
        cpu, samples = time.process_time() - start, np.hstack([*shear, around[0]])
        if exact is None:
            exact, exact_cpu = samples[0], cpu
            sigma = np.sqrt(np.diag(jackknife_covariance(samples)))
        errors = (samples[0] - exact) / sigma
        print(
            f"bin_slop {slops[0]}, angle_slop {slops[1]}: {np.sqrt(np.mean(errors**2)):.3f} sigma "
            f"rms, {cpu:.1f} s CPU, {cpu / exact_cpu:.2f} of exact"
        )


if __name__ == "__main__":
    main()
