"""The subcommands that begin and end a blind analysis."""

from pathlib import Path

import click

from cobaya_tools.options import (
    PREFIX,
    fits_option,
)
from lensplit.blinding import create_secret
from lensplit.command import EXISTING_FILE, FILE, json_option, overwrite_option
from lensplit.formats.atomic import check_outputs
from lensplit.report import write_json


@click.group()
def blind() -> None:
    """Set up a blind analysis."""


@blind.command()
@click.argument("file", type=FILE)
def init(file: Path) -> None:
    """Write a fresh secret to FILE, readable by you alone. It is never overwritten."""
    create_secret(file)
    click.echo(f"Wrote {file}. Back it up: without it, a blind run cannot be unblinded.")


@click.command()
@click.argument("chain", type=PREFIX)
@click.option("--secret", type=EXISTING_FILE, required=True, help="The secret of the run.")
@click.option("-o", "--output", type=PREFIX, help="The new prefix. Default: <chain>_unblinded.")
@click.option(
    "--require-p",
    type=click.FloatRange(0, 1),
    is_flag=False,
    flag_value=0.01,
    help="Stay blind unless the goodness of fit reaches this p-value (alone: 0.01).",
)
@fits_option
@json_option
@overwrite_option
def unblind(
    chain: Path,
    secret: Path,
    output: Path | None,
    require_p: float | None,
    fits: int,
    json_path: Path | None,
    overwrite: bool,
) -> None:
    """Reveal the result of a blind CHAIN, in new files. This cannot be taken back."""
    check_outputs(json_path, overwrite=overwrite)
    from cobaya_tools.chains import load_chain
    from cobaya_tools.unblind import unblind as reveal
    from lensplit.report import table

    run = load_chain(chain)
    output = output or Path(f"{run.root}_unblinded")
    result = reveal(run, secret, output, least_p=require_p, fits=fits, overwrite=overwrite)
    click.echo(table([{"quantity": name, "value": value} for name, value in result.items()]))
    write_json(result, json_path, overwrite=overwrite)
