"""The one thread on which requests read the source and run models."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, TypeVar

from fastapi import Depends, HTTPException, Request

from monitor.examples.labelling import Predictions

MAX_WAITING = 8

Result = TypeVar("Result")


class Desk:
    """One at a time, so that onlookers cannot slow scoring much, nor hold up other requests."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "examples")
        self._waiting = 0
        self.predictions = Predictions()

    async def run(self, work: Callable[[], Result]) -> Result:
        if self._waiting >= MAX_WAITING:
            detail = "too many requests are waiting for examples; try again"
            raise HTTPException(503, detail, {"Retry-After": "5"})
        self._waiting += 1
        try:
            return await asyncio.wrap_future(self._thread.submit(work))
        finally:
            self._waiting -= 1


async def _desk(request: Request) -> Desk:
    desk: Desk = request.app.state.desk
    return desk


TheDesk = Annotated[Desk, Depends(_desk)]
