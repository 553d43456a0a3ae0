"""Getting the matter field from ``Halofit`` or from any of Cobaya's Boltzmann codes."""

from typing import Any

import numpy as np
from cobaya.log import LoggedError

from cobaya_theories.halofit import Halofit
from lensplit.physics.background import Z_NODES
from lensplit.physics.matter import Matter, resample_spectrum

_SOUND_HORIZON = 150.0  # [Mpc]; it only places the densest nodes of a table


def matter_requirements(n_z: int, k_max: float) -> dict[str, Any]:
    """Return what to require for spectra at the first ``n_z`` redshift nodes."""
    return {
        "omegam": None,
        "Hubble": {"z": Z_NODES},
        "comoving_radial_distance": {"z": Z_NODES},
        "Pk_grid": {"z": Z_NODES[:n_z], "k_max": k_max, "nonlinear": (False, True)},
    }


def require_flat_space(provider: Any, log: Any) -> None:
    """Refuse curvature, which a Boltzmann code would accept and the kernels ignore."""
    parameters = provider.model.parameterization
    supplier = provider.requirement_providers["Pk_grid"]
    fixed = getattr(supplier, "extra_args", {}) | parameters.constant_params()
    for name in ("omk", "Omega_k"):
        if fixed.get(name, name in parameters.input_params()):
            raise LoggedError(log, "The lensing kernels assume flat space; remove %s.", name)


def fetch_matter(provider: Any, n_z: int) -> Matter:
    """Return the current cosmology, once ``matter_requirements`` have been met."""
    supplier = provider.requirement_providers["Pk_grid"]
    if isinstance(supplier, Halofit):
        return supplier.get_matter()
    spectra = []
    for nonlinear in (False, True):
        k, z, power = provider.get_Pk_grid(nonlinear=nonlinear)
        ours = abs(np.subtract.outer(Z_NODES[:n_z], z)).argmin(axis=1)  # others may add redshifts
        spectra.append(resample_spectrum(k, power[ours], _SOUND_HORIZON))
    return Matter(
        provider.get_param("omegam"),
        provider.get_Hubble(Z_NODES, units="1/Mpc"),
        provider.get_comoving_radial_distance(Z_NODES),
        _SOUND_HORIZON,
        *spectra,
    )
