"""Image embeddings kept on disk, so that other prompts can be tried without the encoder's work."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from torch import Tensor

from cbm_components import __version__
from cbm_components.data.crop_cache import open_cache
from cbm_components.errors import InputError
from cbm_components.files import digest
from cbm_components.model.weights import read_tensors, save_tensors


class EmbeddingCache:
    """Files each embedding under the encoder's input and weights, so that a change to either misses the cache."""

    def __init__(self, cache_dir: str | Path, checkpoint_digest: str, embed: Callable[[Tensor], Tensor]) -> None:
        self.folder = open_cache(cache_dir)
        self.checkpoint_digest = checkpoint_digest
        self.embed = embed

    def __call__(self, pixels: Tensor) -> Tensor:
        content = hashlib.sha256(pixels.contiguous().numpy().data).hexdigest()
        path = self.folder / f"{digest([__version__, self.checkpoint_digest, content])}.pt"
        with suppress(InputError, KeyError):  # absent or damaged is a miss
            return read_tensors(path)["embedding"]
        embedding = self.embed(pixels)
        save_tensors({"embedding": embedding}, path)
        return embedding
