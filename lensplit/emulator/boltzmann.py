"""CAMB's linear transfer function, in the one set-up that the emulator stands in for."""

from typing import NamedTuple

import numpy as np

from lensplit.arrays import Array, Scalar

K_MAX = 15.0  # [1/Mpc]
Z_MAX = 1100.0  # the lensing spectrum of the CMB needs every redshift up to recombination
REDSHIFTS = np.expm1(np.linspace(0, 1, 32) ** 1.6 * np.log1p(Z_MAX))


class Densities(NamedTuple):
    """The four parameters that the transfer function depends on."""

    omegam: Scalar
    omegab: Scalar
    H0: Scalar
    omnuh2: Scalar

    @property
    def omch2(self) -> float:
        """Physical density of cold dark matter."""
        return (self.omegam - self.omegab) * (self.H0 / 100) ** 2 - self.omnuh2


class Transfer(NamedTuple):
    """The matter contrast per unit primordial curvature, over k^2 [Mpc^2], shape (n_z, n_k).

    Rows follow ``REDSHIFTS``; ``k`` [1/Mpc] holds the wavenumbers that CAMB chose to solve.
    """

    k: Array
    matter: Array


def run_camb(densities: Densities) -> Transfer:
    """Solve flat LCDM with three degenerate massive neutrinos, at CAMB's T_CMB and N_eff."""
    import camb  # slow to import, and most runs never need it

    h = densities.H0 / 100
    params = camb.set_params(
        H0=densities.H0,
        ombh2=densities.omegab * h**2,
        omch2=densities.omch2,
        mnu=None,
        omnuh2_active=densities.omnuh2,
        num_massive_neutrinos=3 if densities.omnuh2 > 0 else 0,
        neutrino_hierarchy="degenerate",
        WantCls=False,
        DoLensing=False,
    )
    params.set_matter_power(redshifts=REDSHIFTS[::-1], kmax=K_MAX, silent=True)
    params.Accuracy.TransferkBoost = 1.5  # resolves the strong wiggles of baryon-rich models
    table = camb.get_transfer_functions(params).get_matter_transfer_data().transfer_data
    return Transfer(
        k=table[camb.model.Transfer_kh - 1, :, 0].astype(float) * h,
        matter=table[camb.model.Transfer_tot - 1].T[::-1],
    )
