"""Where notifications go: the values of the top-level key `notifiers`."""

from datetime import timedelta
from typing import Annotated, Literal

from pydantic import Field, SecretStr

from monitor.config.base import Duration, Name, Settings
from monitor.config.endpoints import HttpAccess, SigningSecret, Timeout, Url, Urls
from monitor.config.stream.sources import KafkaConnection, Topic
from monitor.domain.messages import Event, Message

Events = Annotated[tuple[Event, ...], Field(min_length=1)]


class Notifier(Settings):
    """A filter that is left out lets everything through."""

    streams: Annotated[tuple[Name, ...], Field(min_length=1)] | None = None
    events: Events | None = None
    timeout: Timeout = timedelta(seconds=10)  # of one delivery

    @property
    def grouping(self) -> timedelta:
        """The longest wait between messages about a rule's alerts. 0 sends each alert alone."""
        return timedelta(0)

    def wants(self, message: Message) -> bool:
        if message.event is Event.TEST:
            return True
        return (self.streams is None or message.stream in self.streams) and (
            self.events is None or message.event in self.events
        )


class GroupingNotifier(Notifier):
    group_interval: Duration = timedelta(minutes=1)

    @property
    def grouping(self) -> timedelta:
        return self.group_interval


class WebhookNotifier(GroupingNotifier, HttpAccess):
    type: Literal["webhook"]
    url: Url
    secret: SigningSecret | None = None


class AlertmanagerNotifier(Notifier, HttpAccess):
    type: Literal["alertmanager"]
    urls: Urls
    labels: dict[Annotated[str, Field(pattern=r"^[a-zA-Z_][a-zA-Z0-9_]*$")], str] = {}
    # Alertmanager pages people about conditions, and a swap is not one.
    events: Events | None = (Event.ALERT_FIRING, Event.ALERT_RESOLVED)


class KafkaNotifier(GroupingNotifier, KafkaConnection):
    type: Literal["kafka"]
    topic: Topic


class AppriseNotifier(GroupingNotifier):
    """One URL each, so that a retry for a dead service does not repeat itself to a live one."""

    type: Literal["apprise"]
    url: SecretStr

    @property
    def grouping(self) -> timedelta:
        """Alerts that fire together end apart, and a PagerDuty incident cannot be half resolved."""
        is_pager = self.url.get_secret_value().strip().lower().startswith("pagerduty://")
        return timedelta(0) if is_pager else self.group_interval


NotifierSettings = Annotated[
    WebhookNotifier | AlertmanagerNotifier | KafkaNotifier | AppriseNotifier,
    Field(discriminator="type"),
]
