import subprocess
import sys

import pytest

from monitor.config.base import Settings
from monitor.config.loading import load_settings
from monitor.config.stream.records import DecodeSettings
from monitor.config.stream.sources import SourceSettings
from monitor.domain.errors import ConfigError
from monitor.outbound.kafka.client import client_options

KAFKA = "source: {type: kafka, topic: t, bootstrap_servers: %s}"


class Stream(Settings):
    source: SourceSettings | None = None
    records: DecodeSettings = DecodeSettings()


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "config.yaml").write_text(text)
        return load_settings(tmp_path / "config.yaml", Stream)

    return load


@pytest.mark.parametrize("servers", ['"a:1, [::1]:2"', '[a:1, "[::1]:2"]', '["a:1,[::1]:2,"]'])
def test_servers_as_a_list_or_with_commas(load, servers):
    assert load(KAFKA % servers).source.bootstrap_servers == ("a:1", "[::1]:2")


@pytest.mark.parametrize(
    ("keys", "protocol"),
    [
        ("tls: false", "PLAINTEXT"),
        ("tls: true", "SSL"),
        ("sasl: {mechanism: plain, username: u, password: hunter2}", "SASL_PLAINTEXT"),
        ("tls: {}, sasl: {username: u, password: hunter2}", "SASL_SSL"),
    ],
)
def test_the_protocol_follows_from_the_keys(load, keys, protocol):
    source = load(KAFKA % f"a, {keys}").source
    assert client_options(source)["security_protocol"] == protocol
    assert "hunter2" not in repr(source)


def test_prefixes_are_folders_that_start_at_the_file(load, tmp_path):
    records = load(
        "records: {objects: {allow: [frames, s3://b/p], options: {key: hunter2}}}"
    ).records
    assert records.objects.allow == (f"file://{tmp_path}/frames/", "s3://b/p/")
    assert "hunter2" not in repr(records) + records.model_dump_json()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (KAFKA % "kafka://a:1", "source.bootstrap_servers: write each broker as host:port"),
        (KAFKA % "a:99999", "source.bootstrap_servers: write each broker as host:port"),
        (KAFKA % "a, session_timeout: 10m", "source.poll_timeout: use between"),
        (KAFKA % "a, tls: {key_file: k}", "source.tls.cert_file: required with key_file"),
        ("records: {segment: camera}", "records.segment: use {header: NAME}"),
        ("records: {max_size: 1073741825}", "records.max_size: should be less than"),
        ("records: {id: subfolder}", "records.id: use {header: NAME}"),
        ("records: {features: [a, a]}", "records.features: a is listed 2 times"),
        ("records: {features: [{name: a, std: 0}]}", "records.features[0].std: should be greater"),
        ("records: {objects: {allow: [s3://]}}", "records.objects.allow: name a bucket"),
    ],
)
def test_a_mistake_names_its_key(load, text, message):
    with pytest.raises(ConfigError) as raised:
        load(text)
    assert message in str(raised.value)
    assert "\n" not in str(raised.value)


def test_kafka_and_fsspec_are_imported_only_when_used():
    code = (
        "import sys, monitor.sources.opening, monitor.sources.senders, monitor.sources.files;"
        "sys.exit(len({'kafka', 'fsspec', 'httpx', 'torch'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
