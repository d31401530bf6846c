"""Chat, mail and paging through Apprise."""

import logging
import re

from apprise import Apprise, AppriseResultStatus, NotifyFormat, NotifyType

from monitor.config.notifiers import AppriseNotifier
from monitor.domain.errors import ConfigError, Unavailable
from monitor.domain.messages import Event, Message
from monitor.domain.time import format_duration
from monitor.notify.base import BaseReceiver

# A mention, the start of a tag or of Slack's <…>, and the middle of a Markdown link.
_LIVE_MARKUP = re.compile(r"(?<![^\W_])@(?=\S)|<(?=\S)|\](?=[(:])")

_TYPES = {
    Event.ALERT_FIRING: NotifyType.WARNING,
    Event.ALERT_RESOLVED: NotifyType.SUCCESS,
    Event.SWAP_ACTIVE: NotifyType.SUCCESS,
    Event.SWAP_FAILED: NotifyType.FAILURE,
    Event.SWAP_ROLLED_BACK: NotifyType.WARNING,
}


class AppriseReceiver(BaseReceiver):
    def __init__(self, settings: AppriseNotifier) -> None:
        _keep_logs_private()
        self._timeout = settings.timeout
        service = Apprise.instantiate(settings.url.get_secret_value().strip())
        if service is None:
            raise ConfigError("url: Apprise does not accept it; try it with `apprise --dry-run`")
        self._name = str(service.service_name)
        self._apprise = Apprise(service)

    def send(self, message: Message) -> None:
        with self._apprise.notify(
            title=defuse(" ".join(message.title.split())),
            body=defuse(message.text),
            body_format=NotifyFormat.TEXT,
            notify_type=_TYPES.get(message.event, NotifyType.INFO),
            timeout=self._timeout.total_seconds(),
        ) as result:
            if result.status is AppriseResultStatus.TIMEOUT:
                raise Unavailable(f"no answer within {format_duration(self._timeout)}")
            if not result:
                said = " ".join(entry.message for entry in result.logs())
                raise Unavailable(f"{self._name} did not take the message{_cause(said)}")


def _keep_logs_private() -> None:
    """Both libraries log URLs, and for most services the URL is the credential."""
    logging.getLogger("urllib3").setLevel(logging.CRITICAL)
    logger = logging.getLogger("apprise")
    logger.propagate = False
    logger.setLevel(logging.WARNING)  # its warnings must still reach the result of a call


def _cause(said: str) -> str:
    """The part of Apprise's warnings that is sure to hold no secret."""
    if status := re.search(r"error=(\d{3})\b", said):
        return f": HTTP {status[1]}"
    return ": the connection failed" if "connection error" in said.lower() else ""


def defuse(text: str) -> str:
    r"""Break mentions, tags and links with a zero-width space, which leaves them readable.

    Apprise escapes for the services that it knows to use markup, but Discord, Mattermost and
    others act on `@everyone` or `[text](url)` even in what is sent as plain text.

    >>> defuse("@everyone, p < 0.01")
    '@\u200beveryone, p < 0.01'
    """
    printable = re.sub(r"[\x00-\x08\x0b-\x1f\x7f]", " ", text)
    return _LIVE_MARKUP.sub("\\g<0>\N{ZERO WIDTH SPACE}", printable)
