"""What all receivers share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from monitor.domain.messages import Message


class BaseReceiver(ABC):
    @abstractmethod
    def send(self, message: Message) -> None:
        """Deliver the message, or raise `Unavailable`."""

    def remind(self, firing: Sequence[Message]) -> None:  # noqa: B027
        """Most receivers need to hear of an alert only once."""

    def close(self) -> None:  # noqa: B027
        """Most receivers keep no connection."""
