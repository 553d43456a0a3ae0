"""The subcommands that set up, describe and mend files."""

import shlex
from pathlib import Path

import click

from cobaya_tools.options import PREFIX
from lensplit.command import EXISTING_FILE, FOLDER, overwrite_option
from lensplit.configurations import copy_configurations


@click.command()
@click.argument("folder", type=FOLDER)
@overwrite_option
def init(folder: Path, overwrite: bool) -> None:
    """Copy the run configurations, with their priors and cuts, into FOLDER."""
    written = copy_configurations(folder, overwrite=overwrite)
    click.echo(f"Wrote {len(written)} files to {folder}. For a chain on simulated data, run:")
    click.echo(f"  cobaya-run {shlex.quote(str(folder / 'des_br.yaml'))}")


@click.command()
@click.argument("files", nargs=-1, required=True, type=EXISTING_FILE)
@click.option("--theta-unit", help="Of a data vector that states none: deg, rad, arcmin or arcsec.")
def info(files: tuple[Path, ...], theta_unit: str | None) -> None:
    """Say what FILES hold: data vectors, maps, catalogues or text tables. No value is shown."""
    from lensplit.formats.summary import summarise

    for path in files:
        click.echo(summarise(path, theta_unit))


@click.command()
@click.argument("chain", type=PREFIX)
def repair(chain: Path) -> None:
    """Remove what a full disk or a kill left half-written in CHAIN, so that it resumes."""
    from cobaya_tools.repair import repair as mend

    click.echo("\n".join(mend(chain)) or f"Nothing in {chain} is half-written.")
