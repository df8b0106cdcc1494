"""Refusals that the server answers with a status of their own. Any other `InputError` is a 422."""

from cbm_components.errors import InputError


class NotFoundError(InputError):
    """No lesion, model or run has that name."""


class ConflictError(InputError):
    """The request is sound, but something else happened first."""


class StoreError(InputError):
    """The store cannot be read or written. The same request may succeed later."""
