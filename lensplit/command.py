"""What the command lines share."""

import logging
from pathlib import Path
from typing import Any

import click

from lensplit.errors import FORESEEN, explain

FILE = click.Path(dir_okay=False, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)

overwrite_option = click.option("--overwrite", is_flag=True, help="Replace existing outputs.")
json_option = click.option("--json", "json_path", type=FILE, help="Also write the result here.")
quiet_option = click.option("--quiet", is_flag=True, help="Show no progress.")

_SILENT = logging.NullHandler()


class Commands(click.Group):
    """A group of commands that report a user's mistake in one message, with no traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        """Run the chosen command."""
        # With no handler at the root, importing GetDist adds one that repeats Cobaya's lines.
        logging.root.addHandler(_SILENT)
        handler = logging.StreamHandler()
        logger = logging.getLogger("lensplit")
        logger.addHandler(handler)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # such as from `head`; click ends quietly
            raise
        except FORESEEN as error:
            raise click.ClickException(explain(error)) from error
        finally:
            logger.removeHandler(handler)
