"""Notifications as signed HTTP requests."""

from monitor.config.notifiers import WebhookNotifier
from monitor.domain.errors import Refused, Unavailable
from monitor.domain.messages import Message
from monitor.notify.base import BaseReceiver
from monitor.notify.payload import encode_message
from monitor.outbound.http import Endpoint
from monitor.outbound.signing import webhook_headers


class WebhookReceiver(BaseReceiver):
    def __init__(self, settings: WebhookNotifier) -> None:
        self._endpoint = Endpoint(settings.url, settings, settings.timeout)
        self._secret = settings.secret

    def send(self, message: Message) -> None:
        body = encode_message(message)
        headers = webhook_headers(message.id, body, self._secret)
        try:
            self._endpoint.request("POST", body=body, headers=headers)
        except Refused as error:
            # A 401 or 404 ends when someone mends the receiver, and the message must outlast it.
            raise Unavailable(str(error)) from None
