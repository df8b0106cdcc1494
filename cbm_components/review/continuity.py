"""A store that another model served before, as when a release replaces an included model's weights."""

import logging

from cbm_components.errors import InputError
from cbm_components.review.served import ServedModel
from cbm_components.review.store import ReviewStore
from cbm_components.review.store.records import Assignment, Decision

_EARLIER_MODEL = "An included model's earlier weights are in the release that had them."

logger = logging.getLogger(__name__)


def require_the_studys_model(store: ReviewStore, assignment: Assignment | None, served: ServedModel) -> None:
    """All readers of a running study must get one model."""
    if not assignment:
        return
    assisted = [read for read in store.latest() if not read.blind and read.saved_at >= assignment.saved_at]
    if assisted and (last := assisted[-1]).model != served.id:
        raise InputError(
            f"{store.path} holds a running study whose readers saw the model {last.model}, but {served.root} is "
            f"{served.id}. Name the folder of the study's model to go on. {_EARLIER_MODEL} Or write the reads out with "
            "--export DIR, and go on from there with a new --store."
        )


def tell_of_other_retrainings(store: ReviewStore, original: ServedModel) -> None:
    accepted = [one for one in store.all(Decision) if one.accepted]
    if accepted and accepted[-1].run and accepted[-1].original != original.id:
        logger.warning(
            "Retraining %d of the model %s was accepted, but %s is another model, so it is not served. All answers are "
            "kept. Train again, or name the folder of that model. %s",
            *(accepted[-1].run, accepted[-1].original, original.root, _EARLIER_MODEL),
        )
