"""What the probe must respect on a GPU. None of it waits on a serving thread."""

import structlog
import torch
from torch import nn

log = structlog.get_logger()


class StreamWork:
    """The probe's kernels of one call, on whichever CUDA streams the pass ran.

    The reporter's thread has a stream of its own, which would read their results unfinished.
    """

    def __init__(self) -> None:
        self._streams: set[torch.cuda.Stream] = set()
        self._events: list[torch.cuda.Event] = []

    def queue_on(self, device: torch.device) -> None:
        """Note the current stream, before a kernel is queued on it."""
        if device.type == "cuda":
            if torch.cuda.is_current_stream_capturing():
                raise RuntimeError("a CUDA graph is being captured, and its replays run no hooks")
            self._streams.add(torch.cuda.current_stream(device))

    def seal(self) -> None:
        """Mark the end of the call, so that the server's later work is not waited for."""
        self._events = [stream.record_event() for stream in self._streams]

    def wait(self) -> None:
        for event in self._events:
            event.synchronize()


def warn_of_tf32(network: nn.Module) -> None:
    """The precision is the server's to choose, so the probe only tells."""
    operations = torch.backends.cudnn.conv, torch.backends.cuda.matmul  # type: ignore[attr-defined]
    on_gpu = any(x.is_cuda and x.dtype == torch.float32 for x in network.parameters())
    if on_gpu and any(each.fp32_precision == "tf32" for each in operations):
        log.warning(
            "this process lets the GPU round float32 to TF32, and baselines are made without it;"
            " if calibrated rules fire on clean traffic, set torch.backends.cudnn.allow_tf32 and"
            " torch.backends.cuda.matmul.allow_tf32 to False"
        )
