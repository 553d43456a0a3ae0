"""Cobaya theory components: thin adapters over ``lensplit.model``."""

from cobaya_theories.cobaya_patches import apply_patches
from cobaya_theories.halofit import Halofit
from cobaya_theories.projections import DensitySplit, Limber

__all__ = ["DensitySplit", "Halofit", "Limber"]

apply_patches()
