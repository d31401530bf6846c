"""Inputs of one channel that come without its axis, or with it last."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from monitor.domain.errors import BadRecord
from monitor.domain.records import UNNAMED
from monitor.models.inputs.feed import Feed


class ChannelAxis:
    """Finds out by trying, since some networks add or move the axis for themselves."""

    def __init__(self, channels: int | None, run: Callable[[Feed], object]) -> None:
        self._channels = channels
        self._run = run
        self._moves: dict[tuple[int, bool], bool] = {}

    def placed(self, feed: Feed) -> Feed:
        """The feed as the network takes it, or as it came if the network takes neither form."""
        x = feed.inputs.get(UNNAMED)
        if self._channels != 1 or x is None or x.ndim < 2 or x.shape[1] == 1:
            return feed
        form = x.ndim, x.shape[-1] == 1
        first = (x[..., 0] if x.shape[-1] == 1 else x)[:, None]
        moved = replace(feed, inputs={**feed.inputs, UNNAMED: first})
        for trial in (feed, moved):
            if form not in self._moves:
                with suppress(BadRecord):
                    # A pair, since torch takes the first axis of a lone sample for its channel.
                    self._run(trial[[0, 0]])
                    self._moves[form] = trial is moved
        return moved if self._moves.get(form) else feed
