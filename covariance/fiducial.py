"""The cosmology at which a covariance is evaluated."""

from collections.abc import Mapping

from lensplit.emulator.boltzmann import Densities
from lensplit.emulator.model import camb_theory
from lensplit.errors import InputError
from lensplit.physics.background import Z_NODES
from lensplit.physics.matter import Matter, evolve

COSMOLOGY = {"omegam": 0.3, "omegab": 0.048, "H0": 69.0, "omnuh2": 6.4e-4, "ns": 0.97}
AMPLITUDES = ("As", "sigma8")
SIGMA8 = 0.8


def fiducial_matter(params: Mapping[str, float]) -> tuple[Matter, dict[str, float]]:
    """Return the matter field out to last scattering, and its parameters with both amplitudes.

    ``params`` uses Cobaya's names. What it leaves out comes from ``COSMOLOGY`` and ``SIGMA8``.
    """
    used = {name: params.get(name, default) for name, default in COSMOLOGY.items()}
    amplitude = {name: params[name] for name in AMPLITUDES if name in params} or {"sigma8": SIGMA8}
    if len(amplitude) > 1:
        raise InputError("`params` gives both As and sigma8; keep one.")
    point = Densities(used["omegam"], used["omegab"], used["H0"], used["omnuh2"])
    matter_is_real = min(point.omch2, point.omegab) > 0 <= point.omnuh2 and point.omegam <= 1
    in_range = 0 < amplitude.get("As", 1e-9) < 1e-7 and 0 < amplitude.get("sigma8", 1) < 5
    if not (matter_is_real and in_range and 20 < point.H0 < 200 and 0.5 < used["ns"] < 1.5):
        raise InputError(
            f"`params` gives the cosmology {used | amplitude}; it needs some cold dark matter, "
            "H0 in km/s/Mpc, ns near 1, and As near 2e-9 or sigma8 near 0.8."
        )
    matter, As, sigma8 = evolve(camb_theory(point, len(Z_NODES)), used["ns"], **amplitude)
    return matter, used | {"As": As, "sigma8": sigma8}
