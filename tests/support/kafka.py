"""A real Apache Kafka broker on loopback ports, built from its jars on Maven Central."""

import base64
import fcntl
import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import closing
from pathlib import Path

from tests.support.processes import free_ports, wait_until
from tests.support.requirements import Missing

VERSION = "4.1.1"
USERNAME, PASSWORD = "monitor", "test-only"
REALM = "DRIFT.TEST"

# A broker that lives for minutes is better off without the optimising compiler.
_CHEAP_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xshare:auto", "-Xmx768m"]
_KRB5_OPTION = "-Djava.security.krb5.conf=krb5.conf"

_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>tests</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
      <version>{VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>"""

_PROPERTIES = """
process.roles=broker,controller
node.id=1
log.dirs=data
controller.quorum.bootstrap.servers=127.0.0.1:{controller}
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAINTEXT
listeners={listeners}
advertised.listeners={listeners}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL,\
MANAGED:SASL_PLAINTEXT
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true
super.users=User:ANONYMOUS
sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=\
org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.managed.sasl.enabled.mechanisms=OAUTHBEARER,GSSAPI
listener.name.managed.oauthbearer.connections.max.reauth.ms=3600000
listener.name.managed.oauthbearer.sasl.jaas.config=\
org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required \
unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka";
listener.name.managed.gssapi.sasl.jaas.config=\
com.sun.security.auth.module.Krb5LoginModule required isInitiator=false doNotPrompt=true \
useKeyTab=true storeKey=true keyTab="broker.keytab" principal="kafka/127.0.0.1@{realm}";
sasl.kerberos.service.name=kafka
sasl.kerberos.principal.to.local.rules=RULE:[1:$1]
ssl.keystore.type=PKCS12
ssl.keystore.location=broker.p12
ssl.keystore.password={password}
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.min.isr=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
message.max.bytes=70000000
log.cleaner.dedupe.buffer.size=4194304
log.retention.ms=-1
num.io.threads=2
background.threads=2
"""


class Kafka:
    """`with Kafka() as broker: topic = broker.create_topic(partitions=2)`

    `servers` is the plain listener, as `host:port`. `secure` holds the connection settings of the
    one that wants SCRAM over TLS. `managed` is the listener that wants an unsigned OAuth token with
    the scope `kafka`, or a Kerberos ticket once a KDC has written `keytab`.
    """

    def __init__(self, *, cheap=True):
        """Benchmarks may want a JVM that is not `cheap`."""
        self._java = ["java", *(_CHEAP_JVM if cheap else ["-Xmx1g"]), "-cp", f"{_jars()}/*"]
        self._ports = free_ports(4)
        self._folder = Path(tempfile.mkdtemp(prefix="kafka-"))
        self._process = None
        self.servers = f"127.0.0.1:{self._ports[0]}"
        self.managed, self.keytab = f"127.0.0.1:{self._ports[3]}", self._folder / "broker.keytab"
        self.secure = {
            "bootstrap_servers": f"127.0.0.1:{self._ports[1]}",
            "sasl": {"mechanism": "SCRAM-SHA-512", "username": USERNAME, "password": PASSWORD},
            "tls": {"ca_file": str(self._folder / "ca.pem")},
        }

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *error):
        self.close()

    @property
    def pid(self):
        return self._process.pid

    def admin(self):
        """A context manager that gives kafka-python's admin client."""
        from kafka import KafkaAdminClient

        return closing(KafkaAdminClient(bootstrap_servers=self.servers))

    def create_topic(self, name=None, *, partitions=1, config=None):
        """Return the topic's name, by default a new one, once every partition takes records."""
        from kafka import KafkaConsumer, TopicPartition

        name = name or f"test-{uuid.uuid4().hex[:12]}"
        layout = {"num_partitions": partitions, "replication_factor": 1, "configs": config or {}}
        with self.admin() as admin:
            admin.create_topics({name: layout})
        options = {"bootstrap_servers": self.servers, "allow_auto_create_topics": False}
        with closing(KafkaConsumer(**options)) as consumer:
            consumer.end_offsets([TopicPartition(name, number) for number in range(partitions)])
        return name

    def start(self):
        """Start, or start again with the same data and ports. Harmless while running."""
        if self._process:
            return
        if not (self._folder / "data").exists():
            self._format()
        with (self._folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                [*self._java, _KRB5_OPTION, "kafka.Kafka", "server.properties"],
                cwd=self._folder,
                stdout=log,
                stderr=log,
            )
        wait_until(self._is_listening, "Kafka to start", timeout=300, interval=0.2)

    def signal(self, number):
        self._process.send_signal(number)

    def stop(self):
        if self._process:
            self._process.terminate()
            self._process.wait()
            self._process = None

    def close(self):
        if self._process:
            self._process.kill()
        self.stop()
        shutil.rmtree(self._folder)

    def _format(self):
        plain, secure, controller, managed = self._ports
        names = {
            "PLAINTEXT": plain,
            "SASL_SSL": secure,
            "CONTROLLER": controller,
            "MANAGED": managed,
        }
        listeners = ",".join(f"{name}://127.0.0.1:{port}" for name, port in names.items())
        (self._folder / "server.properties").write_text(
            _PROPERTIES.format(
                listeners=listeners, controller=controller, password=PASSWORD, realm=REALM
            )
        )
        (self._folder / "krb5.conf").write_text(
            f"[libdefaults]\ndefault_realm = {REALM}\ndns_lookup_kdc = false\n"
        )
        store = ["-alias", "broker", "-keystore", "broker.p12", "-storepass", PASSWORD]
        subject = ["-dname", "CN=localhost", "-ext", "SAN=ip:127.0.0.1"]
        keytool = ["keytool", "-J-XX:TieredStopAtLevel=1"]
        cluster = base64.urlsafe_b64encode(b"ci" + os.urandom(14)).decode().rstrip("=")
        for command in (
            [*keytool, "-genkeypair", "-keyalg", "EC", *subject, *store],
            [*keytool, "-exportcert", "-rfc", "-file", "ca.pem", *store],
            [
                *self._java,
                *("kafka.tools.StorageTool", "format", "--standalone", "-c", "server.properties"),
                f"--cluster-id={cluster}",
                f"--add-scram=SCRAM-SHA-512=[name={USERNAME},password={PASSWORD}]",
            ],
        ):
            _run(command, self._folder, RuntimeError)

    def _is_listening(self):
        if self._process.poll() is not None:
            raise RuntimeError(f"Kafka exited:\n{(self._folder / 'log').read_text()[-4000:]}")
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", self._ports[0])):
                return False
        with self.admin() as admin:
            return bool(admin.describe_cluster()["brokers"])


def _jars():
    if not shutil.which("java"):
        raise Missing("Kafka needs Java 17 or later, which is not installed")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "drift-monitor" / f"kafka-{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # test processes start together
        if not (folder / "jars").exists():
            if not shutil.which("mvn"):
                raise Missing("Kafka's jars are fetched by Maven, which is not installed")
            (folder / "pom.xml").write_text(_POM)
            goal = ["dependency:copy-dependencies", "-DincludeScope=runtime"]
            _run(["mvn", "-q", "-B", *goal, "-DoutputDirectory=partial"], folder, Missing)
            (folder / "partial").rename(folder / "jars")
    return folder / "jars"


def _run(command, folder, failure):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise failure(f"{command[0]} failed: {(done.stdout + done.stderr)[-2000:]}")
