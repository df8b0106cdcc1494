"""What a user sees of a run in progress: a bar with the time remaining, and TensorBoard curves."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any

from ignite.engine import Engine, Events
from torch.utils.tensorboard import SummaryWriter

from cbm_components.progress import progress_bar
from cbm_components.training.run_folder import LOGS


class TrainingMonitor:
    """Shows progress on stderr, and logs each epoch's loss terms, learning rate and validation metrics.

    It reads values from the device once an epoch. Attach it after `ResumeHandler`.

    Args:
        output_dir: The curves go into its `logs` folder.
        validator: The evaluator whose metrics are logged.
    """

    def __init__(self, *, output_dir: str | Path, validator: Engine) -> None:
        self.log_dir = Path(output_dir) / LOGS
        self.validator = validator
        self.loss_sums: dict[str, Any] = defaultdict(float)
        self.shown: dict[str, str] = {}

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._open)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._count_step)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._log_epoch)
        engine.add_event_handler(Events.COMPLETED, self._close)
        self.validator.add_event_handler(Events.COMPLETED, lambda: self._log_validation(engine.state.epoch))

    def _open(self, engine: Any) -> None:
        state = engine.state
        self.writer = SummaryWriter(str(self.log_dir), purge_step=state.epoch + 1)
        steps = state.max_epochs * state.epoch_length
        self.bar = progress_bar("Training", total=steps, initial=state.iteration, unit="step")

    def _count_step(self, engine: Any) -> None:
        terms = {"total": engine.state.output["loss"].detach(), **getattr(engine.loss_function, "terms", {})}
        for name, value in terms.items():
            self.loss_sums[name] += value
        self.bar.set_description(f"Epoch {engine.state.epoch}/{engine.state.max_epochs}", refresh=False)
        self.bar.update()

    def _log_validation(self, epoch: int) -> None:
        for name, value in self.validator.state.metrics.items():
            if isinstance(value, float) and not math.isnan(value):
                self.writer.add_scalar(f"validation/{name}", value, epoch)
                if name.endswith("_auc"):
                    self.shown[name] = f"{value:.3f}"

    def _log_epoch(self, engine: Any) -> None:
        epoch = engine.state.epoch
        losses = {name: float(total) / engine.state.epoch_length for name, total in self.loss_sums.items()}
        self.loss_sums.clear()
        for name, value in losses.items():
            self.writer.add_scalar(f"loss/{name}", value, epoch)
        self.writer.add_scalar("learning_rate", engine.optimizer.param_groups[0]["lr"], epoch)
        self.writer.flush()
        self.bar.set_postfix({"loss": f"{losses['total']:.3f}", **self.shown}, refresh=False)

    def _close(self, engine: Engine) -> None:
        self.bar.close()
        self.writer.close()
