"""A fast stand-in for a Boltzmann code, in flat LCDM."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from cobaya.log import LoggedError
from cobaya.theories.cosmo import PowerSpectrumInterpolator
from cobaya.theory import Theory
from scipy.interpolate import make_interp_spline

from cobaya_theories.cobaya_patches import reporting_mistakes
from cobaya_theories.defaults import Default
from cobaya_theories.plausibility import refuse_implausible
from lensplit import __version__
from lensplit.arrays import Array
from lensplit.emulator.boltzmann import Densities
from lensplit.emulator.domain import is_validated, nearest_validated
from lensplit.emulator.model import camb_theory
from lensplit.physics.background import LN_ONE_PLUS_Z, SPEED_OF_LIGHT, Z_STAR, nodes_to_reach
from lensplit.physics.limber import Multipoles
from lensplit.physics.matter import LinearTheory, Matter, amplitudes, eisenstein_hu_theory, evolve
from lensplit.physics.spectra import CmbConvergence
from lensplit.physics.wavenumbers import LN_X

TOTAL_MATTER = ("delta_tot", "delta_tot")
_MAX_ELL = 100_000


class Halofit(Theory):
    """Provide distances, matter power and CMB lensing, under Cobaya's usual names and units."""

    linear: str

    @classmethod
    def get_modified_defaults(cls, defaults: dict[str, Any], input_options: Any = None) -> Any:
        """Leave the neutrinos massless where the transfer function has none."""
        if (input_options or {}).get("linear") == "eisenstein_hu":
            defaults["params"]["omnuh2"]["value"] = 0.0
        return defaults | {"params": {name: Default(p) for name, p in defaults["params"].items()}}

    def initialize(self) -> None:
        """Check the options."""
        if self.linear not in ("camb_emulator", "eisenstein_hu"):
            raise LoggedError(
                self.log, "`linear` is %r; choose camb_emulator or eisenstein_hu.", self.linear
            )
        # These were only defaults. Kept, they would stop a user from redefining S8.
        self.params: dict[str, Any] = {}
        self._power_z: set[float] = set()
        self._n_z = nodes_to_reach(0)
        self._ell = np.arange(0)
        self._has_called_camb = False
        self.hide({}, lambda _: True)

    def get_version(self) -> str:
        """Return the version of lensplit."""
        return __version__

    def get_can_support_params(self) -> list[str]:
        """List the inputs."""
        return ["omegam", "omegab", "H0", "ns", "omnuh2", "As", "sigma8"]

    def get_can_provide_params(self) -> list[str]:
        """List the derived parameters."""
        return ["As", "sigma8", "S8"]

    def initialize_with_params(self) -> None:
        """Require the density, and exactly one amplitude."""
        given = set(self.input_params)
        if "omegam" not in given or len(given & {"As", "sigma8"}) != 1:
            raise LoggedError(
                self.log,
                "`params` gives %s; give a prior or value to omegam and to one of As and sigma8.",
                sorted(given),
            )

    def initialize_with_provider(self, provider: Any) -> None:
        """Catch a slip of units, such as h for H0."""
        super().initialize_with_provider(provider)
        with reporting_mistakes(self.log):
            refuse_implausible(provider.model, {name: name for name in self.input_params})

    def must_provide(self, **requirements: Any) -> None:
        """Extend the tables to the highest redshift asked for."""
        super().must_provide(**requirements)
        for name, options in requirements.items():
            if name == "Cl":
                self._prepare_cmb_lensing(options)
            z = np.atleast_1d((options or {}).get("z", 0.0))
            if z.min() < 0 or z.max() > Z_STAR * (1 + 1e-9):
                raise LoggedError(self.log, "%s is limited to 0 <= z <= %g.", name, Z_STAR)
            if name.startswith("Pk_"):
                if set(np.ravel(options.get("vars_pairs") or TOTAL_MATTER)) != {"delta_tot"}:
                    raise LoggedError(
                        self.log, "Only delta_tot has a spectrum here; use camb for %s.", options
                    )
                self._power_z.update(z.tolist())
                self._n_z = max(self._n_z, nodes_to_reach(z.max()))

    def _prepare_cmb_lensing(self, ell_max: Mapping[str, int]) -> None:
        if others := [name for name in ell_max if name.lower() != "pp"]:
            raise LoggedError(
                self.log, "Of the CMB there is only pp here; use camb for %s.", others
            )
        if max(ell_max.values()) > _MAX_ELL:
            raise LoggedError(
                self.log, "Cl is asked for to %s; the limit is %d.", ell_max, _MAX_ELL
            )
        self._n_z = nodes_to_reach(Z_STAR)
        self._ell = np.arange(max(len(self._ell), max(ell_max.values()) + 1, 100))
        multipoles = Multipoles(len(self._ell) - 1)
        self._convergence = CmbConvergence(multipoles)
        self._to_potential = np.zeros((len(multipoles.ln_nu), len(self._ell)))
        identity = np.eye(len(multipoles.ln_nu))
        self._to_potential[:, 2:] = multipoles.unfold(identity, self._ell[2:]) * 2 / np.pi

    def hide(self, offsets: Mapping[str, float], allows: Callable[[Any], bool]) -> None:
        """Take ``offsets`` off the inputs from now on, and reject true values not allowed."""
        self._offsets, self._allows = dict(offsets), allows

    def hides(self, offsets: Mapping[str, float]) -> bool:
        """Tell whether exactly these offsets are taken off."""
        return self._offsets == offsets

    def calculate(self, state: dict[str, Any], want_derived: bool = True, **params: float) -> bool:
        """Tabulate one cosmology, or reject one that has no cold matter or no fluctuations."""
        true = params | {name: params[name] - by for name, by in self._offsets.items()}
        point, amplitude = _densities_and_amplitude(true)
        physical = min(point.omch2, point.omegab, point.H0, *amplitude.values()) > 0
        if not (physical and point.omnuh2 >= 0 and self._allows(true)):
            return False
        linear = self._linear_theory(point, self._n_z)
        state["matter"], As, sigma8 = evolve(linear, true["ns"], **amplitude)
        if self._offsets:
            # Derived values follow from the shifted ones alone, which need not be physical.
            point, amplitude = _densities_and_amplitude(params)
            near = nearest_validated(point)
            if self.linear == "eisenstein_hu":
                near = near._replace(omnuh2=0.0)
            amplitude = {name: abs(value) for name, value in amplitude.items()}
            As, sigma8 = amplitudes(self._linear_theory(near, 1), params["ns"], **amplitude)
        s8 = sigma8 * math.sqrt(abs(params["omegam"]) / 0.3)
        state["derived"] = {"As": As, "sigma8": sigma8, "S8": s8}
        return True

    def _linear_theory(self, point: Densities, n_z: int) -> LinearTheory:
        if self.linear == "camb_emulator":
            if not (self._has_called_camb or is_validated(point)):
                self._has_called_camb = True
                self.log.warning("Calling CAMB, which is far slower, outside the emulator's range.")
            return camb_theory(point, n_z)
        if point.omnuh2:
            raise LoggedError(
                self.log, "eisenstein_hu has no neutrinos; remove omnuh2, or use camb_emulator."
            )
        return eisenstein_hu_theory(point.omegam, point.omegab, point.H0 / 100, n_z)

    def get_matter(self) -> Matter:
        """Return the tables themselves, which spares lensplit's components a conversion."""
        return self.current_state["matter"]

    def get_Cl(self, ell_factor: bool = False, units: str = "") -> dict[str, Array]:
        """Return the spectrum of the CMB lensing potential, times [l (l + 1)]^2/2 pi on request."""
        spectrum = self._convergence.reduced_spectrum(self.get_matter()) @ self._to_potential
        if not ell_factor:
            spectrum[2:] *= 2 * np.pi / (self._ell[2:] * (self._ell[2:] + 1.0)) ** 2
        return {"ell": self._ell, "pp": spectrum}

    def get_comoving_radial_distance(self, z: Array) -> Array:
        """Return the comoving distance [Mpc]."""
        return _at_redshifts(self.get_matter().chi, z)

    def get_angular_diameter_distance(self, z: Array) -> Array:
        """Return the angular diameter distance [Mpc]."""
        return self.get_comoving_radial_distance(z) / (1 + np.atleast_1d(z))

    def get_Hubble(self, z: Array, units: str = "km/s/Mpc") -> Array:
        """Return H(z) in km/s/Mpc or 1/Mpc."""
        scale = {"km/s/Mpc": SPEED_OF_LIGHT, "1/Mpc": 1.0}[units]
        return scale * np.exp(_at_redshifts(np.log(self.get_matter().hubble), z))

    def get_Pk_grid(
        self, var_pair: Sequence[str] = TOTAL_MATTER, nonlinear: bool = True
    ) -> tuple[Array, Array, Array]:
        """Return k [1/Mpc], the redshifts that were required, and P(z, k) [Mpc^3]."""
        z = np.array(sorted(self._power_z))
        k, ln_power = self._ln_power(z, nonlinear)
        return k, z, np.exp(ln_power)

    def get_Pk_interpolator(
        self, var_pair: Sequence[str] = TOTAL_MATTER, nonlinear: bool = True, **extrapolate: float
    ) -> PowerSpectrumInterpolator:
        """Return Cobaya's interpolator of P(z, k)."""
        z = np.expm1(np.linspace(0, LN_ONE_PLUS_Z[self._n_z - 1], 4 * self._n_z))
        return PowerSpectrumInterpolator(z, *self._ln_power(z, nonlinear), logP=True, **extrapolate)

    def _ln_power(self, z: Array, nonlinear: bool) -> tuple[Array, Array]:
        matter = self.get_matter()
        k = np.exp(LN_X) / matter.length
        table = matter.ln_nonlinear if nonlinear else matter.ln_linear
        return k, _at_redshifts(table, z) + np.log(2 * np.pi**2 / k**3)


def _densities_and_amplitude(params: Mapping[str, float]) -> tuple[Densities, dict[str, float]]:
    point = Densities(params["omegam"], params["omegab"], params["H0"], params["omnuh2"])
    return point, {name: params[name] for name in ("As", "sigma8") if name in params}


def _at_redshifts(table: Array, z: Array) -> Array:
    return make_interp_spline(LN_ONE_PLUS_Z[: len(table)], table)(np.log1p(np.atleast_1d(z)))
