"""A real Kubernetes API server on loopback. It has no controllers and no nodes."""

import secrets
import ssl
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.support.processes import free_ports
from tests.support.tools import run, serving, tool


@dataclass
class Cluster:
    url: str
    ca_file: Path
    token: str  # an administrator's
    api: httpx.Client

    def kubectl(self, *arguments, stdin=None):
        return run(
            tool("kubectl"),
            "--kubeconfig=/dev/null",
            f"--server={self.url}",
            f"--certificate-authority={self.ca_file}",
            f"--token={self.token}",
            f"--cache-dir={self.ca_file.parent / 'cache'}",
            *arguments,
            input=stdin,
        )


def self_signed(folder):
    """Return a certificate for 127.0.0.1 and its key."""
    certificate, key = folder / "tls.crt", folder / "tls.key"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    run("openssl", *request.split(), "-out", certificate, "-keyout", key)
    return certificate, key


@contextmanager
def cluster(folder):
    api_port, client_port, peer_port = free_ports(3)
    url, etcd_url = f"https://127.0.0.1:{api_port}", f"http://127.0.0.1:{client_port}"
    certificate, key = self_signed(folder)
    token = secrets.token_hex()
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    etcd = [
        tool("etcd"),
        "--unsafe-no-fsync",
        f"--listen-client-urls={etcd_url}",
        f"--advertise-client-urls={etcd_url}",
        f"--listen-peer-urls=http://127.0.0.1:{peer_port}",
    ]
    api_server = [
        tool("kube-apiserver"),
        f"--etcd-servers={etcd_url}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={api_port}",
        f"--tls-cert-file={certificate}",
        f"--tls-private-key-file={key}",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        f"--service-account-issuer={url}",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        "--service-cluster-ip-range=10.0.0.0/24",
    ]
    trust = ssl.create_default_context(cafile=certificate)
    headers = {"Authorization": f"Bearer {token}"}
    with (
        httpx.Client(base_url=url, verify=trust, headers=headers, timeout=30) as api,
        serving(etcd, folder, f"{etcd_url}/health"),
        serving(api_server, folder, "/readyz", client=api),
    ):
        yield Cluster(url, certificate, token, api)
