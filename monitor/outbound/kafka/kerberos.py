"""Kerberos tickets for Kafka's brokers, from a keytab or from the user's ticket cache."""

import os
import uuid
from datetime import timedelta
from typing import Any

from monitor.config.stream.sasl import SaslSettings
from monitor.domain.errors import ConfigError, Unavailable
from monitor.outbound.deadline import DeadlineCaller

KDC_TIMEOUT = timedelta(seconds=4)  # under the time allowed for connecting, so that it gets named
_KDC_UNREACHABLE = 2529639068  # KRB5_KDC_UNREACH


class Tickets:
    def __init__(self, settings: SaslSettings) -> None:
        try:
            import gssapi  # noqa: F401
        except ImportError:
            raise ConfigError(
                "Kerberos needs an extra; install bn-drift-monitor[kerberos]"
            ) from None
        self._settings = settings
        self._cache = f"MEMORY:{uuid.uuid4().hex}"  # leaves the user's own tickets alone
        self._kdc = DeadlineCaller("Kerberos's KDC", KDC_TIMEOUT)

    def begin_login(self, host: str) -> tuple[Any, bytes]:
        """A security context for a broker, and the first message to it."""
        return self._kdc.call(lambda: self._begin(f"{self._settings.service_name}@{host}"))

    def _begin(self, service: str) -> tuple[Any, bytes]:
        import gssapi

        principal, keytab = self._settings.principal, self._settings.keytab
        if keytab and not os.access(keytab, os.R_OK):
            raise ConfigError(f"sasl.keytab: cannot read {keytab}")
        hint = "check sasl.keytab and sasl.principal" if keytab else "run kinit, or set sasl.keytab"
        try:
            # Given a keytab, the library gets a new ticket whenever the cached one nears its end.
            credentials = gssapi.Credentials(
                name=gssapi.Name(principal, gssapi.NameType.user) if principal else None,
                usage="initiate",
                mechs=[gssapi.MechType.kerberos],
                store={"client_keytab": str(keytab), "ccache": self._cache} if keytab else None,
            )
            hint = "check sasl.service_name, and that the ticket has not expired"
            broker = gssapi.Name(service, gssapi.NameType.hostbased_service)
            context = gssapi.SecurityContext(name=broker, creds=credentials, usage="initiate")
            return context, context.step() or b""
        except gssapi.exceptions.GSSError as error:
            why = "; ".join(error.get_all_statuses(error.min_code, False))
            if error.min_code == _KDC_UNREACHABLE:
                raise Unavailable(f"Kerberos: {why}") from None
            raise ConfigError(f"Kerberos gave no ticket for {service} ({why}); {hint}") from None
