"""Cobaya's last words on a failed run, cut down to the message.

Cobaya 3.6 prints a traceback even for errors that it has explained. With ``--debug`` we leave its
report as it is.
"""

import logging
import sys

from cobaya.log import LoggedError, is_debug
from cobaya.mpi import OtherProcessError

from lensplit.errors import FORESEEN, explain

_TORN = "If a full disk or a kill cut the chain's files short, run `lensplit repair` on it first."
# By a phrase of Cobaya's report.
_REMEDIES = {
    "Error when loading samples": _TORN,
    "in _load_covmat": f"The proposal matrix cannot be used. {_TORN}",
}


def _shorten(record: logging.LogRecord) -> bool:
    error = getattr(sys, "last_value", None)  # set by Python before it calls Cobaya's hook
    if is_debug():
        return True
    if "Traceback" not in (report := record.getMessage()):
        return record.levelno != logging.ERROR  # under MPI, each rank repeats its error
    remedy = " ".join(text for phrase, text in _REMEDIES.items() if phrase in report)
    if isinstance(error, LoggedError | OtherProcessError | KeyboardInterrupt):  # already logged
        record.msg = remedy
    elif isinstance(error, OSError) and error.errno and not error.filename:  # Cobaya's own files
        record.msg = f"{error}. Put that right, and go on with `cobaya-run --resume`."
    elif error and (remedy or isinstance(error, FORESEEN)):
        record.msg = f"{remedy} {explain(error)}".strip()
    return bool(record.msg)


def drop_tracebacks() -> None:
    """Filter the report of any run that uses one of our components."""
    logging.getLogger("exception handler").addFilter(_shorten)
