"""The headers of Standard Webhooks (https://www.standardwebhooks.com)."""

from datetime import UTC, datetime
from urllib.parse import quote

from pydantic import SecretStr
from standardwebhooks import Webhook


def webhook_headers(message_id: str, body: bytes, secret: SecretStr | None) -> dict[str, str]:
    """Sign one attempt. Verifiers refuse an old timestamp, so a retry is signed anew."""
    now = datetime.now(UTC)
    # The id may hold a stream's name, and a full stop would blur the parts of what is signed.
    header_id = quote(message_id, safe=":").replace(".", "%2E")
    headers = {"webhook-id": header_id, "webhook-timestamp": str(int(now.timestamp()))}
    if secret is not None:
        signer = Webhook(secret.get_secret_value())
        headers["webhook-signature"] = signer.sign(header_id, now, body.decode())
    return headers
