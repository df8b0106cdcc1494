"""All that happens around the epochs. Of validation, these handlers read the diagnosis AUC alone."""

import logging
import math
import time
from collections import defaultdict
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from monai.handlers import ValidationHandler
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, OneCycleLR, ReduceLROnPlateau

from cbm_components.files import writing
from cbm_components.model.device import full_float32
from cbm_components.model.weights import load_checkpoint, save_checkpoint
from cbm_components.progress import progress_bar
from cbm_components.training.distilling import ViewDistiller
from cbm_components.training.heads import HeadFitter
from cbm_components.training.holding import ConceptHolder
from cbm_components.training.run import TrainingRun
from cbm_components.training.run_folder import CHECKPOINT, CURVES, RunFolder

_KEY_METRIC = "diagnosis_auc"
_LEAST_CYCLE_STEPS = 10  # OneCycleLR divides by zero when its rise is one step long

logger = logging.getLogger(__name__)


class TrainingHandlers:
    """Attaches all that happens around the epochs, in the one order that works.

    A checkpoint is saved after an epoch, and each epoch is seeded afresh, so that on a CPU a resumed run ends with the
    weights of an uninterrupted one.

    Args:
        run: The run.
        prior_initializer: The handler that starts the diagnosis head, or None.
        optimizer: The trainer's.
        validator: The evaluator, whose `diagnosis_auc` steers the schedule and chooses the epoch.
    """

    def __init__(
        self, *, run: TrainingRun, optimizer: Optimizer, validator: Any, prior_initializer: Any = None
    ) -> None:
        self.run, self.recipe = run, (recipe := run.settings.recipe)
        schedule = LearningRateSchedule(optimizer=optimizer, kind=recipe.schedule, validator=validator)
        self.selector = EpochSelector(
            network=run.network, validator=validator, warmup=recipe.selection_warmup, patience=recipe.patience
        )
        self.state: dict[str, Any] = {
            "network": run.network,
            "optimizer": optimizer,
            "schedule": schedule,
            "selector": self.selector,
        }
        validation = ValidationHandler(recipe.val_interval, validator)
        self.before_checkpoints = [prior_initializer, validation, schedule, self.selector]
        self._precision = ExitStack()
        heads: dict[str, Any] = recipe.model_dump(include={"shrinkage", "prior_coupling"})
        holder = distiller = None
        if run.drawn:
            self.state["holder"] = holder = ConceptHolder(weight=recipe.lambda_h, is_drawn=run.drawn.heads.any(dim=1))
            heads |= {"drawn_heads": run.drawn.heads, "on_fit": holder.hold}
        if recipe.lambda_v and not recipe.frozen:
            self.state["distiller"] = distiller = ViewDistiller(backbone=run.network.backbone, weight=recipe.lambda_v)
            heads |= {"on_features": distiller.start}
        self.after_checkpoints: list[Any] = [
            HeadFitter(network=run.network, prior=run.prior, enabled=recipe.fit_heads, **heads),
            holder,
            distiller,
            TrainingMonitor(folder=run.folder, validator=validator),
        ]

    def attach(self, engine: Engine) -> None:
        for handler in filter(None, self.before_checkpoints):
            handler.attach(engine)
        engine.add_event_handler(Events.STARTED, self._claim_and_resume)
        engine.add_event_handler(Events.EPOCH_STARTED, self._reseed)
        engine.add_event_handler(Events.EPOCH_COMPLETED(every=self.recipe.checkpoint_interval), self._save)
        engine.add_event_handler(Events.EXCEPTION_RAISED, self._let_go)
        for handler in filter(None, self.after_checkpoints):
            handler.attach(engine)
        engine.add_event_handler(Events.COMPLETED, self._finish)

    def _claim_and_resume(self, engine: Any) -> None:
        run = self.run
        if not self.recipe.amp:  # the backward pass lies outside the inferer
            self._precision.enter_context(full_float32(engine.state.device))
        inputs = {"seed": self.recipe.seed, "data_fingerprint": run.partition.fingerprint}
        run.folder.claim({**inputs, "prior": run.prior and run.prior.as_dict(), **run.partition.record.as_record()})
        if not (path := run.folder.work / CHECKPOINT).exists():
            return
        checkpoint = load_checkpoint(path, "Delete it to start again.")
        for name, part in self.state.items():
            part.load_state_dict(checkpoint["state"][name])
        engine.state.epoch, engine.state.iteration = checkpoint["epoch"], checkpoint["iteration"]
        if checkpoint["has_stopped_early"]:
            engine.terminate()
        logger.info("Resuming %s after epoch %d.", run.folder.path, engine.state.epoch)

    def _reseed(self, engine: Engine) -> None:
        torch.manual_seed(int(np.random.SeedSequence([self.recipe.seed, engine.state.epoch]).generate_state(1)[0]))

    def _save(self, engine: Engine) -> None:
        checkpoint = {
            "epoch": engine.state.epoch,
            "iteration": engine.state.iteration,
            "has_stopped_early": bool(engine.should_terminate),
            "state": {name: part.state_dict() for name, part in self.state.items()},
        }
        save_checkpoint(checkpoint, self.run.folder.work / CHECKPOINT)

    def _let_go(self, engine: Engine, error: BaseException) -> None:
        self._precision.close()
        self.run.folder.release()
        raise error

    def _finish(self, engine: Engine) -> None:
        self._precision.close()
        self.run.finish({"epochs_run": engine.state.epoch, "epoch_kept": self.selector.epoch})


class LearningRateSchedule:
    """Steers the optimizer's learning rates, which are the peak, or the start.

    `one_cycle` rises for a fifth of the run and then anneals. `plateau` halves the rate after more than five
    validations without a better diagnosis AUC.
    """

    scheduler: LRScheduler

    def __init__(self, *, optimizer: Optimizer, kind: str, validator: Engine) -> None:
        self.optimizer = optimizer
        self.kind = kind
        self.validator = validator

    def attach(self, engine: Any) -> None:
        if self.kind == "plateau":
            self.scheduler = plateau = ReduceLROnPlateau(self.optimizer, mode="max", factor=0.5, patience=5)
            self.validator.add_event_handler(
                Events.COMPLETED, lambda done: plateau.step(done.state.metrics[_KEY_METRIC])
            )
        else:
            steps = max(engine.state.max_epochs * engine.state.epoch_length, _LEAST_CYCLE_STEPS)
            peaks = [group["lr"] for group in self.optimizer.param_groups]
            self.scheduler = OneCycleLR(self.optimizer, peaks, total_steps=steps, pct_start=0.2)
            engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: self.scheduler.step())

    def state_dict(self) -> dict[str, Any]:
        return self.scheduler.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.scheduler.load_state_dict(state)


class EpochSelector:
    """Leaves the network, when training ends, at the `epoch` with the best validation diagnosis AUC.

    Only epochs after `warmup` are candidates, and with none the last is kept. Training stops `patience` epochs after
    the best one.
    """

    def __init__(
        self, *, network: nn.Module, validator: Engine, warmup: int | None = None, patience: int | None = None
    ) -> None:
        self.network = network
        self.validator = validator
        self.warmup = math.inf if warmup is None else warmup
        self.patience = math.inf if patience is None else patience
        self.epoch = 0
        self.auc = -math.inf
        self.weights: dict[str, Tensor] = {}

    def attach(self, engine: Engine) -> None:
        self.validator.add_event_handler(Events.COMPLETED, lambda: self._consider(engine.state.epoch))
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._stop_if_stale)
        engine.add_event_handler(Events.COMPLETED, self._restore)

    def _consider(self, epoch: int) -> None:
        auc = self.validator.state.metrics[_KEY_METRIC]
        if epoch > self.warmup and auc > self.auc:
            self.epoch, self.auc = epoch, auc
            self.weights = {key: value.to("cpu", copy=True) for key, value in self.network.state_dict().items()}

    def _stop_if_stale(self, engine: Engine) -> None:
        if self.weights and engine.state.epoch - self.epoch >= self.patience:
            engine.terminate()

    def _restore(self, engine: Engine) -> None:
        if self.weights:
            self.network.load_state_dict(self.weights)
        else:
            self.epoch = engine.state.epoch

    def state_dict(self) -> dict[str, Any]:
        return {"epoch": self.epoch, "auc": self.auc, "weights": self.weights}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.epoch, self.auc, self.weights = state["epoch"], state["auc"], state["weights"]


class TrainingMonitor:
    """Shows progress on stderr, and logs each epoch's loss terms, learning rate and validation metrics.

    It reads values from the device once an epoch.
    """

    def __init__(self, *, folder: RunFolder, validator: Engine) -> None:
        self.folder = folder
        self.validator = validator
        self.loss_sums: dict[str, Any] = defaultdict(float)
        self.shown: dict[str, str] = {}

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._open)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._count_step)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._log_epoch)
        engine.add_event_handler(Events.COMPLETED, lambda: self.bar.close())
        self.validator.add_event_handler(Events.COMPLETED, lambda: self._log_validation(engine.state.epoch))

    def _open(self, engine: Any) -> None:
        state = engine.state
        self._log(0, file_version="brain.Event:2")
        self._log(state.epoch + 1, session_log={"status": "START"})  # TensorBoard then drops the epochs that repeat
        steps = state.max_epochs * state.epoch_length
        self.bar = progress_bar("Training", total=steps, initial=state.iteration, unit="step")

    def _count_step(self, engine: Any) -> None:
        terms = {"total": engine.state.output["loss"].detach(), **getattr(engine.loss_function, "terms", {})}
        for name, value in terms.items():
            self.loss_sums[name] += value
        self.bar.set_description(f"Epoch {engine.state.epoch}/{engine.state.max_epochs}", refresh=False)
        self.bar.update()

    def _log_validation(self, epoch: int) -> None:
        metrics = self.validator.state.metrics.items()
        scores = {name: value for name, value in metrics if isinstance(value, float) and not math.isnan(value)}
        self._log_scalars(epoch, {f"validation/{name}": value for name, value in scores.items()})
        self.shown = {name: f"{value:.3f}" for name, value in scores.items() if name.endswith("_auc")}

    def _log_epoch(self, engine: Any) -> None:
        losses = {f"loss/{name}": float(total) / engine.state.epoch_length for name, total in self.loss_sums.items()}
        self.loss_sums.clear()
        self._log_scalars(engine.state.epoch, {**losses, "learning_rate": engine.optimizer.param_groups[0]["lr"]})
        self.bar.set_postfix({"loss": f"{losses['loss/total']:.3f}", **self.shown}, refresh=False)

    def _log_scalars(self, epoch: int, values: dict[str, float]) -> None:
        self._log(epoch, summary={"value": [{"tag": tag, "simple_value": value} for tag, value in values.items()]})

    def _log(self, step: int, **content: Any) -> None:
        """`SummaryWriter` would write from a thread, where a full disk ends in a traceback."""
        with writing(path := self.folder.work / CURVES), path.open("ab") as file:
            RecordWriter(file).write(Event(wall_time=time.time(), step=step, **content).SerializeToString())
