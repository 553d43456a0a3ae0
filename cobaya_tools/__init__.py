"""Tools that run on Cobaya models and chains, and the ``lensplit`` command."""

from typing import Any


def __getattr__(name: str) -> Any:
    # Imported on demand, so that the command's help need not wait for Cobaya.
    if name == "Nautilus":
        from cobaya_tools.nested import Nautilus

        return Nautilus
    if name == "Transport":
        from cobaya_tools.transport import Transport

        return Transport
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
