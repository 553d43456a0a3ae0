"""Cobaya theory components: thin adapters over ``lensplit.physics``."""

from cobaya_theories.cobaya_patches import apply_patches
from cobaya_theories.density_split import DensitySplit
from cobaya_theories.error_report import drop_tracebacks
from cobaya_theories.halofit import Halofit
from cobaya_theories.limber import Limber

__all__ = ["DensitySplit", "Halofit", "Limber"]

apply_patches()
drop_tracebacks()
