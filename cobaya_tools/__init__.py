"""Tools that run on Cobaya models and chains, and the ``lensplit`` command."""
