"""Training that survives an interruption."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events

from cbm_components.data.partition import Partition
from cbm_components.errors import InputError, first_line
from cbm_components.files import replacing
from cbm_components.model.priors import ConceptPrior
from cbm_components.training.run_folder import CHECKPOINT, RunFolder

logger = logging.getLogger(__name__)


class ResumeHandler:
    """Claims the run's folder, saves a checkpoint after an epoch, and starts from one that it finds there.

    Each epoch is seeded afresh, so that on a CPU a resumed run ends with the weights of an uninterrupted one.
    Attach it after the handlers whose state it saves.

    Args:
        folder: The run's folder.
        state: Everything with a `state_dict` that training depends on, by name.
        partition: The run's data, which must not change in between.
        prior: The run's prior, likewise.
        seed: The run's seed.
        interval: Epochs between checkpoints.
    """

    def __init__(
        self,
        *,
        folder: RunFolder,
        state: Mapping[str, Any],
        partition: Partition,
        prior: ConceptPrior | None = None,
        seed: int = 0,
        interval: int = 1,
    ) -> None:
        self.folder = folder
        self.state = state
        self.seed = seed
        self.interval = interval
        self.inputs = {
            "seed": seed,
            "data_fingerprint": partition.fingerprint,
            "prior": prior.as_dict() if prior else None,
            **partition.seen.as_record(),
        }
        self.path = folder.path / CHECKPOINT

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._restore)
        engine.add_event_handler(Events.EPOCH_STARTED, self._reseed)
        engine.add_event_handler(Events.EPOCH_COMPLETED(every=self.interval), self._save)
        engine.add_event_handler(Events.EXCEPTION_RAISED, self._let_go)

    def _restore(self, engine: Engine) -> None:
        self.folder.claim(self.inputs)
        if not self.path.exists():
            return
        try:
            checkpoint = torch.load(self.path, map_location="cpu", weights_only=True)
        except Exception as error:  # a damaged file fails in many ways
            raise InputError(f"{self.path} is damaged ({first_line(error)}). Delete it to start again.") from error
        for name, part in self.state.items():
            part.load_state_dict(checkpoint["state"][name])
        engine.state.epoch, engine.state.iteration = checkpoint["epoch"], checkpoint["iteration"]
        if checkpoint["has_stopped_early"]:
            engine.terminate()
        logger.info("Resuming %s after epoch %d.", self.folder.path, engine.state.epoch)

    def _reseed(self, engine: Engine) -> None:
        torch.manual_seed(int(np.random.SeedSequence([self.seed, engine.state.epoch]).generate_state(1)[0]))

    def _save(self, engine: Engine) -> None:
        checkpoint = {
            "epoch": engine.state.epoch,
            "iteration": engine.state.iteration,
            "has_stopped_early": bool(engine.should_terminate),
            "state": {name: part.state_dict() for name, part in self.state.items()},
        }
        with replacing(self.path) as partial, partial.open("wb") as file:
            torch.save(checkpoint, file)

    def _let_go(self, engine: Engine, error: BaseException) -> None:
        self.folder.release()
        raise error
