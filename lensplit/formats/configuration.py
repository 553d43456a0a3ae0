"""YAML configurations, validated by pydantic models."""

import difflib
from collections.abc import Hashable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
)
from pydantic import model_validator as validator

from lensplit.errors import InputError
from lensplit.formats.reading import reading


def _beside_configuration(path: Path, info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path()) / path.expanduser()


RelativePath = Annotated[Path, AfterValidator(_beside_configuration)]
OneOrMore = BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given])
BareFile = BeforeValidator(
    lambda given: {"file": given} if isinstance(given, str | Path) else given
)


def require(condition: object, message: str) -> None:
    """Refuse a block of options unless ``condition`` holds."""
    if not condition:
        raise ValueError(message)


class _TextLoader(yaml.SafeLoader):
    """Leave scalars as text, for the model to convert: a column may be called NO or 1e5."""

    yaml_implicit_resolvers: ClassVar = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(("null", "merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise ValueError(f"line {key.start_mark.line + 1} repeats `{key.value}`")
        return super().construct_mapping(node, deep)


class Options(BaseModel):
    """A block of options in which an unknown name is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @validator(mode="before")
    @classmethod
    def _name_misspellings(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                close = difflib.get_close_matches(str(key).lower(), cls.model_fields, 1)
                hint = f"did you mean `{close[0]}`?" if close else ", ".join(cls.model_fields)
                raise ValueError(f"there is no option `{key}` ({hint})")
        return given

    @classmethod
    def read(cls, path: Path | str) -> Self:
        """Read a YAML file. Paths inside it are relative to its folder."""
        path = Path(path)
        with reading(path, "a YAML configuration"), path.open("rb") as file:
            content = yaml.load(file, _TextLoader)
        return cls.parse(content, str(path), folder=path.absolute().parent)

    @classmethod
    def parse(cls, content: Any, label: str, **context: Any) -> Self:
        """Validate loaded options; ``label`` names them in a message."""
        try:
            return cls.model_validate(content, context=context)
        except ValidationError as error:
            problems = "".join(f"\n  {_describe(problem)}" for problem in error.errors())
            raise InputError(f"{label} needs correcting:{problems}") from None


def _describe(problem: Any) -> str:
    place = ".".join(str(part + 1 if isinstance(part, int) else part) for part in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    found = "" if isinstance(problem["input"], dict) else f" (found {problem['input']!r})"
    return f"{place or 'top level'}: {message}{found}"
