import pytest

from monitor.config.base import Settings
from monitor.config.loading import load_settings
from monitor.config.manifest import ModelEntry
from monitor.config.notifiers import NotifierSettings
from monitor.config.stream.targets import PublishSettings, TargetSettings
from monitor.domain.errors import ConfigError
from monitor.domain.messages import Event
from tests.support.outgoing import ENTRIES, message

HOOK = "notifier: {type: webhook, url: 'http://127.0.0.1/s3cret'"


class Document(Settings):
    notifier: NotifierSettings | None = None
    publish: PublishSettings | None = None
    target: TargetSettings | None = None


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "config.yaml").write_text(text)
        return load_settings(tmp_path / "config.yaml", Document)

    return load


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("notifier: {type: webhook, url: localhost/s3cret}", "notifier.url: write a URL"),
        ("notifier: {type: webhook, url: 'http://localhost:s3cret'}", "notifier.url: write a URL"),
        (HOOK + ", secret: s3cret}", "notifier.secret: use base64"),
        (HOOK + ', headers: {X-Key: "s3cret\\nX: 1"}}', "notifier.headers.X-Key: .*one line"),
        (HOOK + ", events: [firing]}", r"notifier.events\[0\]: should be 'alert.firing'"),
        (HOOK + ", timeout: 0}", "notifier.timeout: use a time-out above zero"),
        (HOOK + ", stream: [a]}", "did you mean streams"),
        ("notifier: {type: alertmanager, urls: []}", "notifier.urls: "),
        ("publish: {type: kafka, bootstrap_servers: localhost, topic: a b}", "publish.topic: "),
        ("target: {type: command, command: deploy now}", "target.command: should be a list"),
        ("target: {type: command, command: [a, '{serving.url}']}", "use one of serving.uri"),
        ("target: {type: kserve, name: ../a, namespace: b}", "target.name: "),
    ],
)
def test_a_mistake_names_its_key_and_no_secret(load, text, problem):
    with pytest.raises(ConfigError, match=problem) as error:
        load(text)
    assert "s3cret" not in str(error.value)


def test_a_secret_read_from_a_file_may_end_in_a_newline(load, monkeypatch):
    monkeypatch.setenv("KEY", "s3cret\n")
    settings = load(HOOK + ', headers: {X-Key: "${KEY}"}}').notifier
    assert settings.headers["X-Key"].get_secret_value() == "s3cret"
    assert "s3cret" not in repr(settings)


@pytest.mark.parametrize(
    ("filters", "stream", "event", "wanted"),
    [
        ("", "docks", Event.SWAP_KEPT, True),
        ("streams: [cameras]", "cameras", Event.SWAP_KEPT, True),
        ("streams: [cameras]", "docks", Event.SWAP_KEPT, False),
        ("events: [swap.failed]", "docks", Event.SWAP_FAILED, True),
        ("events: [swap.failed]", "docks", Event.ALERT_FIRING, False),
        ("events: [swap.failed], streams: [cameras]", "docks", Event.TEST, True),
    ],
)
def test_filters(load, filters, stream, event, wanted):
    settings = load(f"{HOOK}, {filters}}}").notifier
    assert settings.wants(message(stream=stream, event=event)) is wanted


def test_alertmanager_hears_only_of_alerts_by_default(load):
    settings = load("notifier: {type: alertmanager, urls: ['http://127.0.0.1']}").notifier
    wanted = {event for event in Event if settings.wants(message(event=event))}
    assert wanted == {Event.ALERT_FIRING, Event.ALERT_RESOLVED, Event.TEST}


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ("type: http, url: 'http://127.0.0.1'", None),
        ("type: command, command: [deploy, '{model}']", None),
        ("type: command, command: [deploy], confirm: [ask, '--uri={serving.uri}']", "serving.uri"),
        ("type: triton, urls: ['http://127.0.0.1'], model: m", "serving.version"),
        ("type: kserve, name: a, namespace: b", "serving.uri"),
        ("type: mlflow, url: 'http://127.0.0.1', model: m, alias: a", "serving.version"),
    ],
)
def test_a_target_names_the_manifest_key_that_it_lacks(load, settings, key):
    target = load(f"target: {{{settings}}}").target
    assert target.missing(ModelEntry()) == key
    assert target.missing(ENTRIES["day"]) is None
