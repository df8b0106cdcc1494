"""The model that answers a reader, with what it has worked out already."""

import copy
import threading
from functools import lru_cache
from pathlib import Path

from cbm_components.bundle.metadata import MODEL
from cbm_components.data.images import naming
from cbm_components.data.manifest import BadRow, Lesion
from cbm_components.errors import InputError
from cbm_components.explain.explanation import Explanation
from cbm_components.explain.model import load_model
from cbm_components.explain.saliency import concept_saliency, saliency_overlay
from cbm_components.files import file_digest
from cbm_components.review.images import OpenImages


class ServedModel:
    """A trained bundle, open for a session of reading. It shares `images` with a model that it was retrained from.

    Attributes:
        id: The start of the SHA-256 of its weights, which every review records.
        run: The retraining that made it, or 0.
    """

    def __init__(self, bundle: str | Path, run: int = 0, images: OpenImages | None = None) -> None:
        self.model = load_model(bundle)
        if not self.model.concepts:
            raise InputError(f"{bundle} is a black box, with no concept to review. Use a hybrid or standard model.")
        self.run = run
        self.root = self.model.bundle.root.absolute()
        self.id = file_digest(self.root / MODEL)[:12]
        preprocessing = self.model.preprocessing
        self.reader = images if images and images.preprocessing == preprocessing else OpenImages(preprocessing)
        self.terms = {name: self.model.info.term_for(name) for name in self.model.concepts}
        self._explained = lru_cache(4096)(self._explain)
        self._lock_for = lru_cache(1024)(lambda row: threading.Lock())
        self._overlays = lru_cache(32)(self._draw_overlays)
        self._drawing = threading.Lock()

    def explain(self, *views: Lesion) -> Explanation:
        """A lesion, from the pooled concepts of its views. A row that is being explained already is waited for."""
        explanations = []
        for view in views:
            with self._lock_for(view):
                explanations.append(self._explained(view))
        return explanations[0].pooled_with(*explanations[1:])

    def overlays(self, lesion: Lesion) -> dict[str, str]:
        """Each concept's saliency map over the model's crop, as a data URI. One lesion is drawn at a time."""
        with self._drawing:
            return self._overlays(lesion)

    def _explain(self, lesion: Lesion) -> Explanation:
        (result,) = self.model.explain_rows([lesion], reader=self.reader)
        if isinstance(result, BadRow):
            raise InputError(result.problem)
        return result

    def _draw_overlays(self, lesion: Lesion) -> dict[str, str]:
        with naming(lesion.image):
            pixels = self.reader.crop(lesion).pixels
        network = copy.copy(self.model.network)
        network.views = 1  # a reader is waiting, and each mirror image would take as long again
        maps = concept_saliency(network, pixels, amp=True)
        return dict(zip(self.model.concepts, map(saliency_overlay, maps), strict=True))
