"""Density split statistics and the 6x2pt: the whole science, with no Cobaya.

``read`` gives a data vector, ``Model`` predicts it, and ``Likelihood`` compares the two.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"
__all__ = ["DataVector", "InputError", "Likelihood", "Model", "Parameter", "Row", "read"]

if TYPE_CHECKING:
    from lensplit.errors import InputError
    from lensplit.formats.bundled import read
    from lensplit.inference.likelihood import Likelihood
    from lensplit.model.model import Model
    from lensplit.model.parameters import Parameter
    from lensplit.vector.data import DataVector
    from lensplit.vector.rows import Row

_MODULES = {
    "DataVector": "vector.data",
    "InputError": "errors",
    "Likelihood": "inference.likelihood",
    "Model": "model.model",
    "Parameter": "model.parameters",
    "Row": "vector.rows",
    "read": "formats.bundled",
}


def __getattr__(name: str) -> Any:
    # Imported on demand, so that a command's help need not wait for scipy and astropy.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"lensplit.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
