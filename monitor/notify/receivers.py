"""From a notifier's settings to its receiver."""

from importlib.util import find_spec

from monitor.config.notifiers import NotifierSettings
from monitor.domain.errors import ConfigError
from monitor.notify.alertmanager import AlertmanagerReceiver
from monitor.notify.base import BaseReceiver
from monitor.notify.kafka import KafkaReceiver
from monitor.notify.webhook import WebhookReceiver


def open_receiver(settings: NotifierSettings) -> BaseReceiver:
    """Makes no connection. Raises `ConfigError` if the settings cannot work here."""
    match settings.type:
        case "webhook":
            return WebhookReceiver(settings)
        case "alertmanager":
            return AlertmanagerReceiver(settings)
        case "kafka":
            return KafkaReceiver(settings)
        case "apprise":
            if find_spec("apprise") is None:
                raise ConfigError("type: apprise needs its extra; run `pip install '.[apprise]'`")
            from monitor.notify.apprise import AppriseReceiver

            return AppriseReceiver(settings)
