"""What the zero-shot baseline needs of a vision-language model."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cbm_components.model.weights import load_strictly
from cbm_components.vlm.checkpoints import Checkpoint
from cbm_components.vlm.text import TextEncoder


class Encoder(nn.Module, ABC):
    """Maps images and texts to unit vectors in one space.

    Attributes:
        log_scale: The logarithm of the learned factor from a cosine to a logit.
    """

    log_scale: Tensor

    def __init__(self, text: TextEncoder, text_projection: nn.Linear) -> None:
        super().__init__()
        self.text = text
        self.text_projection = text_projection
        self.register_buffer("log_scale", torch.tensor(0.0))

    @torch.inference_mode()
    def embed_image(self, image: Tensor) -> Tensor:
        """Map one image, as a presentation gives it, to a vector on the CPU."""
        return F.normalize(self._project_image(image.to(self.log_scale.device)), dim=0).cpu()

    @torch.inference_mode()
    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        """Shape (texts, features), on the CPU."""
        return F.normalize(self.text_projection(self.text(texts)), dim=1).cpu()

    @abstractmethod
    def _project_image(self, image: Tensor) -> Tensor:
        """The image's vector, of any length."""

    def _load(self, checkpoint: Checkpoint, renames: Mapping[str, str], unused: str) -> None:
        """Fill every weight, or refuse.

        Args:
            checkpoint: The authors' tensors.
            renames: From patterns of their names to ours, applied in turn.
            unused: A pattern of the tensors that no embedding depends on. Any other that is left over is an error.
        """
        tensors = {}
        for name, tensor in checkpoint.tensors.items():
            if not re.search(unused, name):
                for pattern, replacement in renames.items():
                    name = re.sub(pattern, replacement, name)
                tensors[name] = tensor
        load_strictly(self, tensors, checkpoint.source)
