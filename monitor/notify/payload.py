"""A message as programs receive it, in the shape that Standard Webhooks recommends."""

import json

from monitor.domain.messages import Message
from monitor.domain.time import format_time


def encode_message(message: Message) -> bytes:
    data = {
        "stream": message.stream,
        "segment": message.segment,
        "rule": message.rule,
        "severity": message.severity,
        "since": format_time(message.since) if message.since else None,
        "title": message.title,
        "text": message.text,
        "link": message.link,
        "details": dict(message.details),
    }
    envelope = {"id": message.id, "type": message.event, "timestamp": format_time(message.time)}
    return json.dumps({**envelope, "data": data}).encode()
