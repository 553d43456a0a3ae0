"""Arguments and options that several subcommands share."""

from pathlib import Path

import click

PREFIX = click.Path(path_type=Path)

burn_in_option = click.option(
    "--burn-in",
    type=click.FloatRange(0, 1, max_open=True),
    default=0.3,
    show_default=True,
    help="Fraction of each MCMC chain to discard.",
)
params_option = click.option(
    "-p",
    "--params",
    default="",
    callback=lambda _context, _option, text: text.replace(",", " ").split(),
    help="Names of parameters, separated by commas.",
)
seed_option = click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
fits_option = click.option(
    "--fits",
    type=click.IntRange(10, 100_000),
    default=100,
    show_default=True,
    help="Simulated vectors fitted, for the degrees of freedom.",
)
