"""What a request may hold. Any other key is refused, so that none can reach a path or the bundle's config."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypeVar

from fastapi import HTTPException, Request
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from starlette.datastructures import UploadFile

from cbm_components.errors import InputError

_LONGEST_NAME = 80

_LONGEST_FILE_NAME = 200


def _reader_name(text: str) -> str:
    if not (0 < len(name := text.strip()) <= _LONGEST_NAME and name.isprintable()):
        raise ValueError(f"give the reader's name, in 1 to {_LONGEST_NAME} printable characters")
    return name


Reader = Annotated[str, AfterValidator(_reader_name)]


# A number is always a value from 0 to 1, as in a stored review. The name of a grade or of a group's member is text.
Answers = dict[str, float | str]


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Inference(Message):
    client_id: str | None = None
    corrections: Answers = {}


class Sampling(Message):
    client_id: Reader | None = None
    after: str | None = None


class Training(Message):
    client_id: Reader | None = None


class Label(Message):
    answers: Answers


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


async def check_request(request: Request) -> None:
    """Refuse, before MONAI Label's endpoints see it, a request that they would answer with a bare 500."""
    path, query = request.url.path, request.query_params
    if request.method == "PUT" and path != "/datastore/label":
        raise HTTPException(405, "Only reviews can be stored, at /datastore/label. Lesions come from the manifest.")
    if "check_sum" in query:
        raise InputError("This datastore compares no checksums. Leave check_sum out.")
    if request.method == "PUT":
        form = await request.form()
        parse(LabelInfo, str(form.get("params") or "{}"))
        if isinstance(label := form.get("label"), UploadFile):  # MONAI Label names a temporary file after it
            name = (label.filename or "").rpartition("/")[2]
            if not (name.isprintable() and len(name.encode()) <= _LONGEST_FILE_NAME):
                raise InputError(f"The label file is called {name!r:.80}. Give it a short, plain name.")
    elif path.startswith("/infer/"):
        form = await request.form()
        if not query.get("image") or query.get("session_id") or form.keys() - {"params"}:
            raise InputError("Name a lesion of the manifest in ?image=, and send no file or session.")
        if query.get("output") in ("image", "dicom_seg"):
            raise InputError(f"output is {query['output']}, but the result is no image. Use json, or leave it out.")
        parse(Inference, str(form.get("params") or "{}"))
