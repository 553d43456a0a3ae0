"""The subcommands of ``lensplit-covariance`` for two-point functions."""

from pathlib import Path

import click

from lensplit.command import EXISTING_FILE, FILE, overwrite_option

_halo_model_option = click.option(
    "--halo-model/--no-halo-model",
    default=True,
    help="Include the super-sample and connected terms, which need pyccl. [default: yes]",
)
_figure_option = click.option(
    "--figures/--no-figures", default=True, help="Draw OUTPUT_covariance.png. [default: yes]"
)


@click.command("two-point")
@click.argument("config", type=FILE)
@overwrite_option
def two_point(config: Path, overwrite: bool) -> None:
    """Attach an analytic covariance to two-point functions.

    CONFIG is a YAML file that names `data_file` and `output`, and describes the survey.
    """
    from covariance.outputs import Outputs
    from covariance.two_point.analytic import analytic_covariance
    from covariance.two_point.settings import TwoPointCovarianceSettings

    settings = TwoPointCovarianceSettings.read(config)
    outputs = Outputs(settings.output, figures=settings.figures, overwrite=overwrite)
    vector = settings.read_data(settings.data_file)
    settings.refuse_unused(vector)
    covariance = analytic_covariance(vector, settings)
    click.echo(outputs.write(covariance.attached_to(vector), covariance.parts))


@click.command("des-y1-planck")
@click.option("--official", type=EXISTING_FILE, required=True, help="The DES Y1 3x2pt file.")
@click.option("--cross", type=EXISTING_FILE, required=True, help="The DES Y1 x Planck vector.")
@click.option("--noise", type=EXISTING_FILE, required=True, help="noise_plancksmica.txt")
@click.option("--pixel-window", type=EXISTING_FILE, required=True, help="HPIX1024_pixwin.txt")
@click.option("--output", "-o", type=FILE, default="des_y1_planck_5x2pt.fits", show_default=True)
@_halo_model_option
@_figure_option
@overwrite_option
def des_y1_planck(
    official: Path,
    cross: Path,
    noise: Path,
    pixel_window: Path,
    output: Path,
    halo_model: bool,
    figures: bool,
    overwrite: bool,
) -> None:
    """Assemble the real DES Y1 x Planck 5x2pt file.

    The official 3x2pt data is a SACC, twopoint FITS or .dataset file with its covariance. The
    other three inputs are in the GitHub repository CosmoLike/cocoa_desy1xplanck; the vector is
    xi_desy1xplanck_6x2pt_realdata_20_wA_ref_pp_agr2.
    """
    from covariance.outputs import Outputs
    from covariance.two_point import des_y1
    from lensplit.formats.reader import read_vector

    outputs = Outputs(output, figures=figures, overwrite=overwrite)
    vector, ours = des_y1.des_y1_planck(
        read_vector(official), cross, noise, pixel_window, halo_model=halo_model
    )
    click.echo(outputs.write(vector, ours.parts))


@click.command("simulate-5x2pt")
@click.option("--output", "-o", type=FILE, default="des_5x2pt.fits", show_default=True)
@_halo_model_option
@_figure_option
@overwrite_option
def simulate_5x2pt(output: Path, halo_model: bool, figures: bool, overwrite: bool) -> None:
    """Remake the bundled simulated 5x2pt file."""
    from covariance.outputs import Outputs
    from covariance.two_point.des_y1 import simulated_5x2pt

    outputs = Outputs(output, figures=figures, overwrite=overwrite)
    vector, covariance = simulated_5x2pt(halo_model=halo_model)
    click.echo(outputs.write(vector, covariance.parts))


COMMANDS = (two_point, des_y1_planck, simulate_5x2pt)
