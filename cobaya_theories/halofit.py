"""A fast stand-in for a Boltzmann code, in flat LCDM."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from cobaya.log import LoggedError
from cobaya.theories.cosmo import PowerSpectrumInterpolator
from cobaya.theory import Theory
from scipy.interpolate import make_interp_spline

from cobaya_theories.cobaya_patches import reporting_mistakes
from cobaya_theories.defaults import Default, default_of, refuse_implausible
from lensplit import __version__
from lensplit.arrays import Array, Scalar
from lensplit.model.batches import Point
from lensplit.model.cosmology import AMPLITUDES, Cosmology, derived
from lensplit.physics.background import LN_ONE_PLUS_Z, SPEED_OF_LIGHT, Z_STAR, nodes_to_reach
from lensplit.physics.limber import CmbConvergence
from lensplit.physics.matter import Matter
from lensplit.physics.wavenumbers import LN_X
from lensplit.vector.data import MAX_MULTIPOLE

TOTAL_MATTER = ("delta_tot", "delta_tot")


class Halofit(Theory):
    """Provide distances, matter power and CMB lensing, under Cobaya's usual names and units."""

    linear: str

    @classmethod
    def get_modified_defaults(cls, defaults: dict[str, Any], input_options: Any = None) -> Any:
        """Add the parameters that have a default, and the derived ones."""
        known = Cosmology((defaults | dict(input_options or {}))["linear"]).parameters
        params = {name: default_of(p) for name, p in known.items() if p.default is not None}
        params |= {name: Default(derived=True, latex=known[name].label) for name in AMPLITUDES}
        return defaults | {"params": params | {"S8": Default(derived=True, latex="S_8")}}

    def initialize(self) -> None:
        """Start with the smallest tables."""
        self._cosmology = Cosmology(self.linear)
        # These were only defaults. Kept, they would stop a user from redefining S8.
        self.params: dict[str, Any] = {}
        self._power_z: set[float] = set()
        self._n_z = nodes_to_reach(0)
        self._ell = np.arange(0)
        self.hide({}, lambda _: True)

    def get_version(self) -> str:
        """Return the version of lensplit."""
        return __version__

    def get_can_support_params(self) -> list[str]:
        """List the inputs."""
        return list(self._cosmology.parameters)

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
        """Catch a slip of units, such as h for H0, and neutrinos that would be ignored."""
        super().initialize_with_provider(provider)
        with reporting_mistakes(self.log):
            refuse_implausible(provider.model, self._cosmology.parameters.values())
            self._cosmology.check_neutrinos(
                provider.model.parameterization.constant_params().get("omnuh2", 1)
            )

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
        if (highest := max(ell_max.values())) > MAX_MULTIPOLE:
            raise LoggedError(
                self.log, "Cl is asked for to %d; the limit is %d.", highest, MAX_MULTIPOLE
            )
        self._n_z = nodes_to_reach(Z_STAR)
        self._ell = np.arange(max(len(self._ell), highest + 1, 100))
        self._convergence = CmbConvergence(self._ell[2:])

    def hide(self, offsets: Mapping[str, float], allows: Callable[[Any], bool]) -> None:
        """Take ``offsets`` off the inputs from now on, and reject true values not allowed."""
        self._offsets, self._allows = dict(offsets), allows

    def hides(self, offsets: Mapping[str, float]) -> bool:
        """Tell whether exactly these offsets are taken off."""
        return self._offsets == offsets

    def _true(self, params: Point) -> Point:
        return {**params, **{name: params[name] - by for name, by in self._offsets.items()}}

    def allows(self, params: Point) -> Scalar:
        """Tell whether each point has cold matter and fluctuations, and is in any hidden prior."""
        return self._cosmology.allows(true := self._true(params)) & self._allows(true)

    def is_fast(self, params: Point) -> Scalar:
        """Tell whether each point is spared a call of CAMB."""
        return self._cosmology.is_fast(self._true(params))

    def evaluate(
        self, params: Point, precision: str = "single"
    ) -> tuple[Matter, dict[str, Scalar]]:
        """Return the matter field and the derived parameters, of one point or a batch."""
        own = {name: params[name] for name in self.input_params}
        matter = self._cosmology.matter(self._true(own), self._n_z, precision)
        # Derived values follow from the shifted ones alone, which need not be physical.
        shown = self._cosmology.nearest_matter(own) if self._offsets else matter
        return matter, derived(shown, own["omegam"])

    def calculate(self, state: dict[str, Any], want_derived: bool = True, **params: float) -> bool:
        """Tabulate one cosmology, or reject it."""
        if not self.allows(params):
            return False
        state["matter"], state["derived"] = self.evaluate(params)
        return True

    def get_matter(self) -> Matter:
        """Return the tables themselves, which spares lensplit's components a conversion."""
        return self.current_state["matter"]

    def get_Cl(self, ell_factor: bool = False, units: str = "") -> dict[str, Array]:
        """Return the spectrum of the CMB lensing potential, times [l (l + 1)]^2/2 pi on request."""
        spectrum = np.append([0, 0], 2 / np.pi * self._convergence(self.get_matter()))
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


def _at_redshifts(table: Array, z: Array) -> Array:
    return make_interp_spline(LN_ONE_PLUS_Z[: len(table)], table)(np.log1p(np.atleast_1d(z)))
