"""Which kind of draft a model gets."""

from monitor.domain.errors import ModelError
from monitor.models.adapting.checkpoint import NOT_A_CHECKPOINT
from monitor.models.adapting.draft import BaseDraft, Derive, Pulse
from monitor.models.adapting.eager import EagerDraft
from monitor.models.backends.exported.files import is_program
from monitor.models.model import LoadedModel


def open_draft(parent: LoadedModel, derive: Derive, pulse: Pulse) -> BaseDraft:
    """`derive` loads the parent with some changes. Raises `ModelError`."""
    if parent.entry.exported is None:
        return EagerDraft(parent, derive, pulse)
    if is_program(parent.entry.exported):
        raise ModelError(NOT_A_CHECKPOINT)
    from monitor.models.adapting.onnx import OnnxDraft

    return OnnxDraft(parent, derive, pulse)
