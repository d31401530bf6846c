"""A bad config names the key and the fix, and one saved as people do reads as a clean one."""

from datetime import timedelta

import pytest

from monitor.config.loading import suggest
from monitor.config.root import load_config
from monitor.domain.errors import ConfigError

MINIMAL = """\
streams:
  cameras:
    source: {type: directory, path: spool}
    zoo: zoo/zoo.yaml
    model: day
"""


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "config.yaml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "config.yaml")

    return load


def test_defaults_and_paths_that_start_at_the_file(load, tmp_path):
    config = load(MINIMAL)
    stream = config.streams["cameras"]
    assert config.database.get_secret_value() == f"sqlite:///{tmp_path}/monitor.db"
    assert (stream.zoo, stream.source.path) == (tmp_path / "zoo/zoo.yaml", tmp_path / "spool")
    assert (stream.window.policy.samples, stream.window.policy.min_samples) == (256, 128)
    swap = stream.swap
    assert (swap.mode, swap.cooldown, swap.max_per_day) == ("recommend", timedelta(minutes=30), 10)
    assert (swap.selection.min_gain, swap.selection.accuracy_floor) == (0.1, 0.8)


@pytest.mark.parametrize("typed", ["AUTO", "Auto.", "ａｕｔｏ"])
def test_a_keyword_is_read_however_it_is_typed(load, typed):
    text = MINIMAL.replace("directory", "Directory") + "    drift: {metric: Cosine}\n"
    stream = load(f"{text}    swap: {{mode: {typed}}}\n").streams["cameras"]
    assert (stream.swap.mode, stream.drift.metric) == ("auto", "cosine")
    assert stream.source == load(MINIMAL).streams["cameras"].source
    assert suggest(typed, ["day", "auto"]) == "did you mean auto?"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("swap: {mode: }", "swap.mode: has no value"),
        (
            "rules: [{name: a, above: 1, for_window: 2}]",
            "[0].for_window: unknown key; did you mean",
        ),
        ("window: {min_samples: 512}", "window.min_samples: 512 is never reached; use at most 256"),
        ("window: {max_age: 300}", "window.max_age: '300' is not a duration; write it like 500ms"),
        ("window: {samples: 0}", "window.samples: should be greater than or equal to 1"),
        ("window: 5", "window: should hold `key: value` pairs"),
        ("rules: {name: a}", "rules: should be a list"),
        ("rules: [{name: a}]", "rules[0]: give exactly one of above, below and false_alarms"),
        ("rules: [{above: 1}]", "rules[0].name: required; add it"),
        ("rules: [{name: a, above: .nan}]", "rules[0].above: should be a valid number"),
        ("rules: [{name: a, above: 1}, {name: a, above: 2}]", "name: two rules are called a"),
        ("rules: [{name: a, above: 1, resolve_at: 2}]", "resolve_at: would resolve while breached"),
        ("rules: [{name: a, signal: accuracy, below: 80}]", "below: accuracy is a fraction"),
        ("rules: [{name: a, false_alarms: monthly}]", "false_alarms: 'monthly' is not a budget"),
        ("rules: [{name: a, signal: epistemic, above: 1}]", "needs an estimator; set uncertainty"),
        ("swap: {mode: always}", "swap.mode: should be 'recommend', 'auto' or 'off'"),
        ("swap: {publish: {type: file, pth: a}}", "publish.pth: unknown key; did you mean path?"),
        ("swap: {publish: {type: s3}}", "swap.publish.type: should be one of 'kafka', 'file'"),
        ("swap: {publish: {path: a}}", "swap.publish.type: required"),
        ("swap: {cooldown: '${UNSET}'}", "swap.cooldown: set the environment variable UNSET"),
        ("model: night", "line 6: duplicate key model"),
        ("swap:\n\tmode: auto", "indent with spaces"),
    ],
)
def test_a_mistake_is_named(load, line, message):
    with pytest.raises(ConfigError) as caught:
        load(f"{MINIMAL}    {line}\n")
    assert message in str(caught.value)
    assert "config.yaml: " in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_with_yaml_as_people_type_it(load, encoding):
    extra = "    swap: {mode: off, cooldown: 0}\n    rules: [{name: dérive, above: 1e-3}]\n"
    text = (MINIMAL + extra).replace("cameras", "カメラ").replace("model: day", "model: no")
    stream = load(text.replace("\n", "\r\n"), encoding).streams["カメラ"]
    assert (stream.swap.mode, stream.swap.cooldown, stream.model) == ("off", timedelta(0), "no")
    assert (stream.rules[0].name, stream.rules[0].above) == ("dérive", 0.001)


def test_another_encoding_is_named(load):
    with pytest.raises(ConfigError, match="save it as UTF-8"):
        load(MINIMAL + "# dérive\n", "cp1252")


def test_the_environment_is_read_as_text_never_as_yaml(load, monkeypatch):
    monkeypatch.setenv("MODEL", "a: b # c")
    monkeypatch.setenv("SIZE", "32")
    extra = "    window: {samples: ${SIZE}, max_age: ${AGE:-1h}}\n"
    stream = load(MINIMAL.replace("day", "${MODEL}") + extra).streams["cameras"]
    assert (stream.model, stream.window.samples) == ("a: b # c", 32)
    assert stream.window.max_age == timedelta(hours=1)


@pytest.mark.parametrize(
    "line",
    [
        "database: mysql://me:hunter2@host/db",
        "database: postgresql://me:hunter2@host:port/db",
        "database: 'postgresql://me:hunter2@host/db",
        "databse: postgresql://me:hunter2@host/db",
    ],
)
def test_an_error_never_shows_a_password(load, line):
    with pytest.raises(ConfigError) as caught:
        load(f"{MINIMAL}{line}\n")
    assert "hunter2" not in str(caught.value)


def test_files_past_the_limits_are_refused(load):
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, 12)]
    for text, message in (
        ("\n".join(["a0: &a0 x", *levels]), "aliases expand"),
        ("a: " + "[" * 5000, "nested too deeply"),
        (MINIMAL + "#" * (1 << 20), "larger than 1 MiB"),
        ("", "expected `key: value` lines"),
    ):
        with pytest.raises(ConfigError, match=message):
            load(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("log: {}\ndatabase:\xa0monitor.db\nstreams: {}\n", "line 2: holds a no-break space"),
        ("streams:\n\xa0\xa0cameras: {}\n", "line 2: holds a no-break space"),
        ("```yaml\nstreams: {}\n```\n", "remove the ``` lines"),
        ("streams:\n", "streams: has no value"),
    ],
)
def test_pasted_yaml_is_told_its_true_fault(tmp_path, text, message):
    (tmp_path / "config.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(ConfigError, match=message):
        load_config(tmp_path / "config.yaml")
