"""One nested option of a Cobaya component, which Cobaya itself does not check."""

from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from lensplit.errors import InputError
from lensplit.formats.configuration import _describe

Model = TypeVar("Model", bound=BaseModel)


def parse_option(model: type[Model], given: Any, name: str) -> Model:
    """Validate the value of the option ``name``."""
    try:
        return model.model_validate(given)
    except ValidationError as error:
        problems = "".join(f"\n  {_describe(problem)}" for problem in error.errors())
        raise InputError(f"`{name}` needs correcting:{problems}") from None
