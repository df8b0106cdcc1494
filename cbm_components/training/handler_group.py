"""A way to list, among a trainer's handlers, ones that the config defines elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ignite.engine import Engine


@dataclass(frozen=True)
class HandlerGroup:
    """Attaches its handlers in order. MONAI's property check accepts no bare `@reference` in `train#handlers`."""

    handlers: Sequence[Any]

    def attach(self, engine: Engine) -> None:
        for handler in self.handlers:
            handler.attach(engine)
