"""What became of the samples that a probe saw."""

import threading
from collections import Counter
from enum import StrEnum

import structlog

log = structlog.get_logger()


class Loss(StrEnum):
    QUEUE_FULL = "queue_full"
    SEND_FAILED = "send_failed"
    NON_FINITE = "non_finite"
    WEIGHTS_CHANGED = "weights_changed"
    TRAINING = "training"
    NO_LAYER_RAN = "no_layer_ran"
    OUTSIDE_CALL = "outside_call"
    NO_MOMENTS = "no_moments"
    WRONG_IDS = "wrong_ids"
    ERROR = "error"


_ADVICE = {
    Loss.QUEUE_FULL: "its destination does not keep up",
    Loss.SEND_FAILED: "its destination did not take a record",
    Loss.NON_FINITE: "a layer's input held NaN or infinity",
    Loss.WEIGHTS_CHANGED: "the weights changed, and it goes on under their new version",
    Loss.TRAINING: "BatchNorm is in training mode; call model.eval()",
    Loss.NO_LAYER_RAN: "no scored layer ran; was BatchNorm folded away?",
    Loss.OUTSIDE_CALL: "a layer ran outside model(...); call the model, not forward() or a copy",
    Loss.NO_MOMENTS: "no output is drift_moments; serve the instrumented copy, and ask for it",
    Loss.WRONG_IDS: "only their ids are lost; give one id for each sample of a call",
    Loss.ERROR: "it could not take the moments",
}


class Counts:
    def __init__(self) -> None:
        self.sent = 0  # only the reporter's thread writes it
        self._lock = threading.Lock()
        self._dropped: Counter[str] = Counter()
        self._unreported: list[tuple[Loss, str | None]] = []

    def drop(self, loss: Loss, samples: int, error: Exception | None = None) -> None:
        with self._lock:
            if loss not in self._dropped:
                detail = f"{type(error).__name__}: {error}" if error else None
                self._unreported.append((loss, detail))
            self._dropped[loss.value] += samples

    def dropped(self) -> dict[str, int]:
        with self._lock:
            return dict(self._dropped)

    def report(self) -> None:
        """Log the first loss of each kind. Serving threads do not, since a log may block."""
        while self._unreported:
            loss, error = self._unreported.pop(0)
            log.warning(f"the drift probe drops samples: {_ADVICE[loss]}", error=error)
