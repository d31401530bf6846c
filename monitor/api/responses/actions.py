"""What an accepted action answers."""

from pydantic import Field

from monitor.api.responses.base import Answer
from monitor.api.responses.swaps import SwapAnswer


class OutcomeAnswer(Answer):
    swap: SwapAnswer | None = Field(description="The swap that the action began or moved on.")


class ReceivedAnswer(Answer):
    records: int
