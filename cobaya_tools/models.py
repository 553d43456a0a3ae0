"""Cobaya models from run configurations."""

import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cobaya.input import load_info_overrides
from cobaya.log import LoggedError, NoLogging
from cobaya.model import Model, get_model
from cobaya.yaml import InputSyntaxError

from lensplit.errors import InputError
from likelihoods.gaussian import GaussianLikelihood

Configuration = Path | str | Mapping[str, Any]


@contextmanager
def cobaya_errors() -> Iterator[None]:
    """Report Cobaya's complaints about a configuration as a user's mistake."""
    try:
        with NoLogging(logging.ERROR):  # or each complaint would also be logged
            yield
    except (LoggedError, InputSyntaxError) as error:
        raise InputError(str(error)) from error


def load_configuration(configuration: Configuration) -> dict[str, Any]:
    """Return a run configuration as a dictionary of its own, with ``!defaults`` expanded."""
    if isinstance(configuration, str | Path):
        if not Path(configuration).is_file():
            raise InputError(f"There is no configuration {configuration}; check the path.")
        configuration = str(configuration)
    with cobaya_errors():
        return load_info_overrides(configuration)


def build_model(info: Mapping[str, Any]) -> Model:
    """Return the model of a loaded configuration."""
    blocks = ("theory", "likelihood", "prior", "params", "auto_params", "packages_path")
    with cobaya_errors():
        return get_model({name: info[name] for name in blocks if name in info})


def choose_likelihood(likelihoods: Mapping[str, Any], name: str | None) -> str:
    """Return the name of the likelihood meant, which needs saying only if there are several."""
    if name in likelihoods or (name is None and len(likelihoods) == 1):
        return name or next(iter(likelihoods))
    raise InputError(f"The likelihoods are {list(likelihoods)}; choose one with --likelihood.")


def central_point(model: Model) -> dict[str, float]:
    """Return the median of each sampled parameter's ``ref``, or else of its prior."""
    point = {}
    for name, ref, prior in zip(
        model.prior.params, model.prior.ref_pdf, model.prior.pdf, strict=True
    ):
        if hasattr(ref, "median"):
            point[name] = float(ref.median())
        else:
            point[name] = float(prior.median() if ref is None or math.isnan(ref) else ref)
    return point


def our_likelihood(model: Model, name: str) -> GaussianLikelihood:
    """Return a likelihood that has a data vector."""
    if not isinstance(likelihood := model.likelihood[name], GaussianLikelihood):
        raise InputError(f"{name} is not a likelihood of lensplit; choose one with --likelihood.")
    return likelihood
