"""Cobaya likelihoods: thin adapters over one Gaussian core."""

from likelihoods.density_split import DensitySplit
from likelihoods.planck_lensing import PlanckLensing
from likelihoods.two_point import TwoPoint

__all__ = ["DensitySplit", "PlanckLensing", "TwoPoint"]
