"""Cobaya theory components: thin adapters over ``lensplit.physics``."""

from cobaya_theories.density_split import DensitySplit
from cobaya_theories.halofit import Halofit
from cobaya_theories.limber import Limber

__all__ = ["DensitySplit", "Halofit", "Limber"]
