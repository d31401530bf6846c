"""Chat, mail and paging through Apprise."""

import hashlib
import json
import logging
import re
import sys

from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType
from apprise.plugins.pagerduty import NotifyPagerDuty, PagerDutyAction

from monitor.config.notifiers import AppriseNotifier
from monitor.domain.certificates import distrust
from monitor.domain.errors import ConfigError, Unavailable
from monitor.domain.messages import Event, Message
from monitor.notify.base import BaseReceiver
from monitor.outbound.deadline import DeadlineCaller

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
        # Apprise's own time-out leaves each late call in a pool that all notifiers share, so a
        # service that trickles would fill it, and keep the process from exiting.
        asset = AppriseAsset(service_timeout=0, async_mode=False)
        service = Apprise.instantiate(settings.url.get_secret_value().strip(), asset=asset)
        if service is None:
            raise ConfigError("url: Apprise does not accept it; try it with `apprise --dry-run`")
        self._name = str(service.service_name)
        self._apprise = Apprise(service, asset=asset)
        self._caller = DeadlineCaller(self._name, settings.timeout)
        # A URL with a `dedup` key of its own has chosen its incident.
        pager = service if isinstance(service, NotifyPagerDuty) and not service.dedup else None
        self._incidents = None if pager is None else _Incidents(pager)

    def send(self, message: Message) -> None:
        self._caller.call(lambda: self._notify(message))

    def _notify(self, message: Message) -> None:
        if self._incidents:
            self._incidents.address(message)
        with self._apprise.notify(
            title=defuse(" ".join(message.title.split())),
            body=defuse(message.text),
            body_format=NotifyFormat.TEXT,
            notify_type=_TYPES.get(message.event, NotifyType.INFO),
        ) as result:
            if not result:
                said = "\n".join(entry.message for entry in result.logs())
                raise Unavailable(f"{self._name} did not take the message{_cause(said)}")


class _Incidents:
    """PagerDuty resolves the incident that was opened under the same deduplication key."""

    def __init__(self, service: NotifyPagerDuty) -> None:
        self._service, self._usual_action = service, service.action

    def address(self, message: Message) -> None:
        """Point the service's next event at this message's incident."""
        is_resolution = message.event is Event.ALERT_RESOLVED
        is_alert = is_resolution or message.event is Event.ALERT_FIRING
        subject = [message.stream, message.rule, message.segment] if is_alert else [message.id]
        self._service.dedup = hashlib.sha256(json.dumps(subject).encode()).hexdigest()
        self._service.action = PagerDutyAction.RESOLVE if is_resolution else self._usual_action


def _keep_logs_private() -> None:
    """Both libraries log URLs, and for most services the URL is the credential."""
    logging.getLogger("urllib3").setLevel(logging.CRITICAL)
    logger = logging.getLogger("apprise")
    logger.propagate = False
    logger.setLevel(logging.WARNING)  # its warnings must still reach the result of a call
    logger.addFilter(_name_distrust)


def _name_distrust(record: logging.LogRecord) -> bool:
    """Apprise warns of "a connection error" while it handles the exception, which it then drops."""
    if reason := distrust(sys.exception()):
        record.msg, record.args = reason, ()
    return True


def _cause(said: str) -> str:
    """The part of Apprise's warnings that is sure to hold no secret."""
    if reason := re.search(r"^certificate verify failed: .*", said, re.MULTILINE):
        return f": {reason[0]}"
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
