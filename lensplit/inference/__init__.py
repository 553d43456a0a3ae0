"""The Gaussian likelihood, its best fit and its Fisher matrix."""
