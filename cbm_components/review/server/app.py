"""The MONAI Label app: inference, active learning and training on one workspace."""

import uuid
from dataclasses import replace
from typing import Any

from cbm_components import __version__
from cbm_components.bundle.model_info import RESEARCH_ONLY
from cbm_components.data.modalities.scan import ScanCrop
from cbm_components.data.reading import position_of
from cbm_components.errors import InputError, NotFoundError, did_you_mean
from cbm_components.explain.explanation import Explanation
from cbm_components.explain.wording import format_probability
from cbm_components.files import write_text
from cbm_components.review.blindness import reveal_model
from cbm_components.review.marking import place_of_clicks
from cbm_components.review.markups import SUFFIX, markups_text
from cbm_components.review.offers import Offers
from cbm_components.review.places import is_near
from cbm_components.review.served import ServedModel
from cbm_components.review.server.datastore import ASKING_READER, LesionDatastore
from cbm_components.review.server.messages import Inference, Sampling, Training, parse
from cbm_components.review.server.monai_label import InferTask, InferType, MONAILabelApp, Strategy, TrainTask
from cbm_components.review.strategies import STRATEGIES
from cbm_components.review.workspace import Workspace

_ANONYMOUS = "anonymous"


def with_head(explanation: Explanation, served: ServedModel) -> dict[str, Any]:
    """What `cbm predict --json` prints, and the head's terms, with which a client can try corrections itself."""
    head = {"predicted": explanation.predicted, "weights": explanation.weights, "means": explanation.means}
    return {**explanation.as_dict(), **head, "model": served.id}


class ExplainTask(InferTask):
    """Explains a lesion of the datastore, or a click on any of its images. Nothing is added by it."""

    def __init__(self, workspace: Workspace, kind: InferType = InferType.CLASSIFICATION) -> None:
        model = workspace.original.model
        super().__init__(kind, [*model.concepts, "malignancy"], model.preprocessing.spatial_dims, model.info.name)
        self.workspace = workspace

    def is_valid(self) -> bool:
        return True

    def __call__(self, request: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
        workspace, name, asked = self.workspace, request["image"], parse(Inference, _without(request, "model", "image"))
        if asked.clicks:
            views = [replace(place_of_clicks(workspace, name, asked.clicks), case_id=f"{name}, click")]
            cases = [lesion.case_id for lesion in workspace.places.on_image(views[0]) if is_near(lesion, views[0])]
        else:
            views = [workspace.cohort[name], *(view for view in workspace.cohort.views(name) if view.case_id != name)]
            cases = [name]
        reader = workspace.annotations.readers.named(asked.client_id) if asked.client_id else ASKING_READER.get()
        served = reveal_model(workspace, cases, reader)
        explanation = served.explain(*views).correct(asked.corrections)
        result = {**with_head(explanation, served), **position_of(explanation.lesion)}
        return self._markups(explanation) if asked.result_extension else None, result

    def _markups(self, explanation: Explanation) -> str:
        """A viewer asks for a file, and Slicer loads one that ends in .json as markups. MONAI Label removes it."""
        if not (lesion := explanation.lesion).center:
            raise InputError("Markups are of a point in a scan, and this lesion has none. Leave result_extension out.")
        label = f"malignancy {format_probability(explanation.malignancy)}" + " (doubtful)" * bool(explanation.warnings)
        concepts = "; ".join(f"{term.title}: {explanation.describe(name)}" for name, term in explanation.terms.items())
        description = " ".join([*explanation.warnings, f"{concepts}.", RESEARCH_ONLY])
        path = self.workspace.scratch / f"{uuid.uuid4().hex}{SUFFIX}"
        write_text(path, markups_text([replace(lesion, case_id=label)], {label: description}))
        return str(path)


class NextLesion(Strategy):
    def __init__(self, workspace: Workspace, name: str) -> None:
        super().__init__(STRATEGIES[name])
        self.workspace, self.name = workspace, name

    def __call__(self, request: dict[str, Any], datastore: LesionDatastore) -> dict[str, Any]:
        asked, workspace = parse(Sampling, _without(request, "strategy")), self.workspace
        reader = workspace.annotations.readers.named(asked.client_id or _ANONYMOUS)
        chosen = Offers(workspace, reader).next(self.name, asked.after)
        return {"id": chosen, "ranking_progress": workspace.worklist.progress(self.name)} if chosen else {}


class RetrainTask(TrainTask):
    """Starts a run, and returns its status at once."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__("Fine-tunes the bundle on the reviews so far. The result is served only once accepted.")
        self.workspace = workspace

    def __call__(self, request: dict[str, Any], datastore: LesionDatastore) -> dict[str, Any]:
        workspace, name = self.workspace, parse(Training, _without(request, "model")).client_id or _ANONYMOUS
        return workspace.training_status(workspace.start_training(workspace.annotations.readers.named(name)))


class ReviewApp(MONAILabelApp):
    """Unlike its base, it never takes an image's name for a path, and refuses an unknown name with its cause."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        name = workspace.original.model.info.name
        super().__init__(str(workspace.folder), str(workspace.cohort.data), {}, name, RESEARCH_ONLY, __version__)

    def init_datastore(self) -> LesionDatastore:
        return LesionDatastore(self.workspace)

    def init_infers(self) -> dict[str, InferTask]:
        """The viewers send clicks only to a model of the type deepgrow."""
        workspace, tasks = self.workspace, {self.workspace.name: ExplainTask(self.workspace)}
        if isinstance(workspace.images.preprocessing, ScanCrop):
            tasks[f"{workspace.name}_click"] = ExplainTask(workspace, InferType.DEEPGROW)
        return tasks

    def init_trainers(self) -> dict[str, TrainTask]:
        return {self.workspace.name: RetrainTask(self.workspace)}

    def init_strategies(self) -> dict[str, Strategy]:
        return {name: NextLesion(self.workspace, name) for name in STRATEGIES}

    def infer(self, request: dict[str, Any], datastore: Any = None) -> dict[str, Any]:
        file, result = _named(self._infers, "model", request)(request)
        return {"file": file, "params": result}

    def next_sample(self, request: dict[str, Any]) -> dict[str, Any]:
        return _named(self._strategies, "strategy", request)(request, self.datastore())

    def train(self, request: dict[str, Any]) -> dict[str, Any]:
        return _named(self._trainers, "model", request)(request, self.datastore())


def _named(tasks: dict[str, Any], kind: str, request: dict[str, Any]) -> Any:
    if (name := str(request[kind])) not in tasks:
        raise NotFoundError(f"There is no {kind} {name!r:.80}. {did_you_mean(name, tasks)}")
    return tasks[name]


def _without(request: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in request.items() if key not in keys}
