"""What the command lines share."""

import logging
from typing import Any

import click

from lensplit.errors import InputError

_SILENT = logging.NullHandler()
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace existing outputs.")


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
        except (InputError, OSError) as error:
            raise click.ClickException(str(error)) from error
        finally:
            logger.removeHandler(handler)
