"""A real MIT Kerberos KDC on a loopback port, with its files in one folder."""

import os
import socket
import subprocess

from tests.support.kafka import REALM
from tests.support.processes import free_port, wait_until
from tests.support.tools import run, tool

_CONFIG = """
[libdefaults]
default_realm = {realm}
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
qualify_shortname = ""
udp_preference_limit = 1
[realms]
{realm} = {{
kdc = 127.0.0.1:{port}
kdc_listen = 127.0.0.1:{port}
kdc_tcp_listen = 127.0.0.1:{port}
database_name = {folder}/principals
key_stash_file = {folder}/stash
}}
[logging]
kdc = FILE:{folder}/log
"""


class Kdc:
    """Programs find it through the variables in `environment`."""

    def __init__(self, folder):
        self._folder, self._port = folder, free_port()
        self._programs = tool("kinit").resolve().parent.parent / "sbin"
        config = folder / "krb5.conf"
        config.write_text(_CONFIG.format(realm=REALM, port=self._port, folder=folder))
        self.environment = {
            "KRB5_CONFIG": str(config),
            "KRB5_KDC_PROFILE": str(config),
            "KRB5CCNAME": f"FILE:{folder}/tickets",
        }
        self._env = os.environ | self.environment
        run(self._programs / "kdb5_util", "create", "-s", "-P", "test-only", env=self._env)

    def __enter__(self):
        self.process = subprocess.Popen([self._programs / "krb5kdc", "-n"], env=self._env)
        wait_until(self._is_listening, "the KDC to start")
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()

    def add(self, principal, keytab=None, life="1h"):
        """Add a principal, and return the keytab that holds its keys."""
        keytab = keytab or self._folder / f"{principal}.keytab"
        admin = self._programs / "kadmin.local"
        run(admin, "add_principal", "-randkey", "-maxlife", life, principal, env=self._env)
        run(admin, "ktadd", "-k", keytab, principal, env=self._env)
        return keytab

    def kinit(self, principal):
        run(tool("kinit"), "-k", "-t", self.add(principal), principal, env=self._env)

    def _is_listening(self):
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", self._port))
