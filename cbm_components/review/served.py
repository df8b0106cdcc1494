"""The model that answers a reader, with what it has worked out already."""

import threading
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from cbm_components.bundle.metadata import MODEL
from cbm_components.data.manifest import BadRow, Lesion
from cbm_components.errors import InputError
from cbm_components.explain.explanation import Explanation
from cbm_components.explain.model import load_model
from cbm_components.files import file_digest
from cbm_components.review.images import OpenImages

Overlays = dict[str, dict[str, str | None]]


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

    def overlays(self, lesion: Lesion) -> Overlays:
        """Each concept's `overlay` on the crop, as a data URI, or why it is `missing`. One is drawn at a time."""
        with self._drawing:
            return self._overlays(lesion)

    def _explain(self, lesion: Lesion) -> Explanation:
        (result,) = self.model.explain_rows([lesion], reader=self.reader)
        if isinstance(result, BadRow):
            raise InputError(result.problem)
        return result

    def _draw_overlays(self, lesion: Lesion) -> Overlays:
        maps = replace(self.explain(lesion)).concept_maps  # of a copy, or each explanation that is kept would hold them
        return {
            name: {"overlay": drawn.overlay(), "missing": drawn.missing and drawn.missing.sentence}
            for name, drawn in maps.items()
        }
