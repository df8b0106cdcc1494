"""What a request may hold. Any other key is refused, so that none can reach a path or the bundle's config."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypeVar

from fastapi import HTTPException, Request
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from starlette.datastructures import UploadFile

from cbm_components.errors import InputError
from cbm_components.review.readers import checked_name

_LONGEST_FILE_NAME = 200
_LONGEST_COMMENT = 2000
_MOST_SECONDS = 86_400

Reader = Annotated[str, AfterValidator(checked_name)]
Number = Annotated[float, Field(allow_inf_nan=False, ge=-1e9, le=1e9)]
Click = Annotated[list[Number], Field(min_length=2, max_length=3)]

# A number is always a value from 0 to 1, as in a stored review. The name of a grade or of a group's member is text.
Answers = dict[str, float | str]


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Inference(Message):
    """The keys after `corrections` are those that the plugins for 3D Slicer and OHIF send with a click."""

    client_id: Reader | None = None
    corrections: Answers = {}
    foreground: list[Click] = []
    roi: Annotated[list[Number], Field(min_length=6, max_length=6)] | None = None
    result_extension: str | None = None
    # These are about a segmentation, and change nothing here.
    background: list[Click] = []
    label: str | None = None
    slice: int | None = None
    reset_state: bool = False
    result_dtype: str | None = None
    result_compress: bool = False
    restore_label_idx: bool = False

    @property
    def clicks(self) -> list[list[float]]:
        """Slicer's `roi` runs from one index to another along each axis in turn, and counts as its two corners."""
        return self.foreground or ([self.roi[::2], self.roi[1::2]] if self.roi else [])


class Sampling(Message):
    client_id: Reader | None = None
    after: str | None = None


class Training(Message):
    client_id: Reader | None = None


class Label(Message):
    answers: Answers
    malignancy: Annotated[float, Field(ge=0, le=1)] | None = None
    comment: Annotated[str, Field(max_length=_LONGEST_COMMENT)] = ""


class LabelInfo(Message):
    client_id: Reader
    blind: bool = False
    model: Annotated[str, Field(pattern="^[0-9a-f]{12}$")] | None = None
    version: int | None = None
    seconds: Annotated[float, Field(ge=0, le=_MOST_SECONDS)] | None = None
    finished: bool = False


class FromReader(Message):
    client_id: Reader


class Verdict(FromReader):
    run: int
    accept: bool


class Opening(FromReader):
    image: str
    blind: bool


class Placing(FromReader):
    image: str
    center: Annotated[list[Number], Field(min_length=3, max_length=3)] | None = None
    box: Annotated[list[Number], Field(min_length=4, max_length=4)] | None = None


class NoLesion(FromReader):
    image: str
    no_lesion: bool


class Settling(FromReader):
    image: str
    answers: dict[str, float | None]


class NewStudy(FromReader):
    design: str
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    count: Annotated[int, Field(ge=1)] | None = None
    needs_estimate: bool = True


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
        raise HTTPException(405, "Only reviews can be stored, at /datastore/label. Images come from the data alone.")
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
            raise InputError("Name a lesion or image of the datastore in ?image=, and send no file or session.")
        asked = parse(Inference, str(form.get("params") or "{}"))
        if query.get("output") == "dicom_seg" or (query.get("output") == "image" and not asked.clicks):
            raise InputError(f"output is {query['output']}, but the result is no image. Use json, or leave it out.")
        if query.get("output") == "image" and not asked.result_extension:
            raise InputError("output is image, which gives markups. Ask for them with a result_extension of .mrk.json.")
