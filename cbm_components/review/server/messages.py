"""What a request may hold. Any other key is refused, so that none can reach a path or the bundle's config."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from cbm_components.errors import InputError

_LONGEST_NAME = 80


def _reader_name(text: str) -> str:
    if not (0 < len(name := text.strip()) <= _LONGEST_NAME and name.isprintable()):
        raise ValueError(f"give the reader's name, in 1 to {_LONGEST_NAME} printable characters")
    return name


Reader = Annotated[str, AfterValidator(_reader_name)]


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Inference(Message):
    client_id: str | None = None
    corrections: dict[str, float] = {}


class Sampling(Message):
    client_id: Reader | None = None
    after: str | None = None


class Training(Message):
    client_id: Reader | None = None


class Label(Message):
    answers: dict[str, float | str]


class LabelInfo(Message):
    client_id: Reader
    blind: bool = False
    model: Annotated[str, Field(pattern="^[0-9a-f]{12}$")] | None = None
    version: int | None = None


class Decision(Message):
    client_id: Reader
    run: int
    accept: bool


M = TypeVar("M", bound=Message)


def parse(kind: type[M], content: str | bytes | Mapping[str, Any], source: str = "params") -> M:
    """Read JSON, or what was JSON, as one kind of message."""
    try:
        return kind.model_validate_json(content) if isinstance(content, str | bytes) else kind.model_validate(content)
    except ValidationError as error:
        keys = ", ".join(kind.model_fields)
        raise InputError(f"{source}: {describe(error.errors())} Give a JSON object with the keys {keys}.") from error


def describe(errors: Sequence[Any]) -> str:
    """The first of pydantic's findings, as a sentence."""
    place = ".".join(map(str, errors[0]["loc"]))
    return f"{place!a:.200}: {errors[0]['msg']}." if place else f"{errors[0]['msg']}."
