"""The subcommand ``lensplit-covariance forecast``."""

from pathlib import Path

import click

from covariance.split.commands import processes_option, working_together
from lensplit.command import FILE, json_option, overwrite_option, quiet_option


@click.command("forecast")
@click.argument("survey", type=FILE)
@json_option
@processes_option
@quiet_option
@overwrite_option
def forecast(
    survey: Path, json_path: Path | None, processes: int | None, quiet: bool, overwrite: bool
) -> None:
    """Simulate a data vector and its covariance from the description of a survey.

    SURVEY is a YAML file. Two-point functions get the analytic covariance. A density split gets
    that of mocks, which are kept, so the same command resumes a run or extends it.
    """
    with working_together(processes, quiet) as team:
        from covariance.forecast import simulate
        from covariance.forecast.settings import ForecastSettings
        from covariance.outputs import Outputs
        from lensplit.formats.atomic import check_outputs
        from lensplit.report import write_json

        settings = ForecastSettings.read(survey)
        outputs = Outputs(settings.output, figures=settings.figures, overwrite=overwrite)
        check_outputs(json_path, overwrite=overwrite)
        vector, parts = simulate.forecast(settings, team)
        if not team.leads:
            return
        ratios = simulate.signal_to_noise(vector)
        click.echo(outputs.write(vector, parts))
        click.echo(f"Signal-to-noise: {', '.join(f'{k} {v:.1f}' for k, v in ratios.items())}.")
        figures = {"simulated": True, "rows": len(vector.rows), "signal_to_noise": ratios}
        write_json(figures, json_path, overwrite=overwrite)
