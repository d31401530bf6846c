"""Why a server's certificate was refused, in the same words for every TLS client."""

from ssl import SSLCertVerificationError

# OpenSSL's X509_V_ERR_* codes.
_WRONG_HOST = {62, 64}
_INVALID_AUTHORITY = 79
_STRICT_ONLY = set(range(78, 95)) - {_INVALID_AUTHORITY}  # raised only under VERIFY_X509_STRICT

_STRICT_ADVICE = (
    "Python 3.13 and later verify strictly (RFC 5280), so have the certificate or its authority "
    "issued again, or use Python 3.12"
)


def distrust(error: BaseException | None) -> str | None:
    """The reason, if a refused certificate lies behind the error. It names no host or URL."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        # Libraries raise subclasses of their own, which lack OpenSSL's verdict.
        if isinstance(error, SSLCertVerificationError) and hasattr(error, "verify_code"):
            return f"certificate verify failed: {_reason(error)}"
        error = error.__cause__ or error.__context__
    return None


def _reason(error: SSLCertVerificationError) -> str:
    if error.verify_code in _WRONG_HOST:
        return "it is for another host"
    if error.verify_code in _STRICT_ONLY:
        return f"{error.verify_message}; {_STRICT_ADVICE}"
    return error.verify_message
