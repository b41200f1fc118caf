"""A frozen set of checked settings, whose refusals are one line."""

from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from gbd._utils.words import suggestion
from gbd.errors import SettingError


class Settings(BaseModel):
    """Its fields are its settings, checked when it is built.

    A field needs a type annotation, and a string under it is that setting's help.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True, use_attribute_docstrings=True
    )

    name: ClassVar[str]
    """What the command line, study files and messages call it."""

    def __init__(self, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise SettingError(self._explain(error)) from None

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_true_as_number(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, bool) and _is_number(cls.model_fields[str(info.field_name)].annotation):
            raise ValueError("should be a number")
        return value

    @classmethod
    def label(cls) -> str:
        """The name that results give to the method: its own `name`, or else that of its class."""
        return str(vars(cls).get("name", cls.__name__))

    def settings(self) -> dict[str, Any]:
        """Every setting, as JSON values."""
        return self.model_dump(mode="json")

    @classmethod
    def _explain(cls, error: ValidationError) -> str:
        problem = error.errors()[0]
        reason = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
        reason = reason.partition(", unable to parse")[0]
        if not problem["loc"]:
            return f"{cls.label()}: {reason}"
        field, value = str(problem["loc"][0]), problem["input"]
        if problem["type"] == "extra_forbidden":
            return f"{cls.label()} has no setting {field!r}{suggestion(field, cls.model_fields)}"
        if problem["type"] == "missing":
            return f"{cls.label()} needs the setting {field!r}"
        annotation = cls.model_fields[field].annotation
        if get_origin(annotation) is Literal:
            choices = map(str, get_args(annotation))
            return f"{cls.label()}: {field} cannot be {value!r}{suggestion(str(value), choices)}"
        return f"{cls.label()}: {field} {reason}, not {value!r}"


def _is_number(annotation: Any) -> bool:
    """Whether a field takes nothing but numbers and None."""
    if get_origin(annotation) is Annotated:
        return _is_number(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return all(map(_is_number, get_args(annotation)))
    return annotation in (int, float, NoneType)
