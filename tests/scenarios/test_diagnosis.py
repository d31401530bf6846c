"""From a camera's fault to what a person reads: the message, `explain`, the report and the gate."""

import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from monitor.controller.alerting import diagnoses
from monitor.demo import data
from monitor.incidents.alerts import diagnose_alert
from monitor.store import alerts
from tests.support.http_stub import HttpStub
from tests.support.incidents import ADVISED, Cameras, api_of, context_of_site
from tests.support.site import RULE, Site, images

HOSTILE = "<img src=x onerror=alert(1)>\"'&"
PUBLIC = "https://drift.example.com"


def told(hook, event="alert.firing"):
    return [each.json()["data"] for each in hook.requests if each.json()["type"] == event]


@pytest.fixture
def hook(site):
    with HttpStub() as hook:
        site.configure({"notifiers": {"hook": {"type": "webhook", "url": hook.url}}})
        yield hook


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    """One of three cameras has gone dark."""
    with Site(tmp_path_factory.mktemp("night"), swap=ADVISED) as site, HttpStub() as hook:
        notifiers = {"hook": {"type": "webhook", "url": hook.url}}
        site.configure({"notifiers": notifiers, "http": {"public_url": f"{PUBLIC}/"}})
        site.edit_model("day", classes=[f"{name} {HOSTILE}" for name in data.CLASSES])
        site.cli("calibrate", data.reference()[:512].save(site.folder / "reference.npz"))
        cameras = Cameras(site)
        for shift in ("clean", "clean", "night", "night"):
            for segment in (HOSTILE, "door", "yard"):
                cameras.send(shift if segment == HOSTILE else "clean", segment=segment)
        site.run()
        yield site, hook


def test_the_message_leads_with_what_happened_and_links_to_the_alert(night):
    site, hook = night
    (message,), (alert,) = told(hook), site.json("alerts")
    summary, advice, step, link, _, *scores = message["text"].splitlines()
    assert re.fullmatch(
        rf"{re.escape(HOSTILE)} changed suddenly at \d\d:\d\d UTC: images are much darker "
        r"\(brightness 0\.2\d to 0\.0\d\)\. "
        r"Accuracy is about \d+% \(\d+ to \d+\), down from 8\d%\. "
        r"The other 2 segments are normal\.",
        summary,
    )
    assert "lighting" in advice
    assert step == message["details"]["next_step"]
    assert link == message["link"] == f"{PUBLIC}/?stream=cameras&alert={alert['id']}"
    assert any(line.startswith("Layers that moved most") for line in scores)
    assert message["title"].endswith(": images are much darker")
    assert alert["what_changed"] == message["details"]["diagnosis"]["summary"] == summary
    with api_of(site) as api:
        assert api.get(f"alerts/{alert['id']}")["diagnosis"] == alert["diagnosis"]
    (explained,) = site.json("explain", "--alert", alert["id"])
    assert explained.items() >= alert["diagnosis"].items()
    assert all(each["record"].startswith(HOSTILE) for each in explained["examples"])
    assert summary in site.cli("explain", "--alert", alert["id"]).out


def test_explain_counts_examples_through_the_files(night, tmp_path, monkeypatch):
    site, _ = night
    clean, noisy = images(count=224).save(tmp_path / "a.npz"), tmp_path / "b.npy"
    np.save(noisy, images("noise", 32).inputs)
    assert site.json("explain", clean)[0]["changes"] == []
    change = site.json("explain", clean, noisy)[0]["changes"][0]
    assert (change["property"], change["direction"]) == ("noise", "up")
    for most in (4096, 128):
        monkeypatch.setattr("monitor.offline.explain.MOST_SAMPLES", most)
        (found,) = site.json("explain", clean, noisy, "--examples", 6)
        places = {(each["file"], each["index"] - each["row"]) for each in found["examples"]}
        assert places == {(str(noisy), 224)}
        assert found["accuracy"]["source"] == "labels"


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.found, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.found.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.text += text


@pytest.mark.parametrize("subject", ["alert", "range", "files"])
def test_a_report_needs_no_other_file_and_hostile_text_stays_text(night, tmp_path, subject):
    site, output = night[0], tmp_path / "report.html"
    file = images("night", 128).save(tmp_path / f"{HOSTILE}.npz")
    arguments = {"alert": ["--alert", 1], "range": ["--since", "1h"], "files": [file]}[subject]
    site.cli("report", *arguments, "--output", output)
    page = Tags(output.read_text())
    assert HOSTILE in page.text
    assert "images are much darker" in page.text
    tags, keys = {tag for tag, _ in page.found}, {key for _, each in page.found for key in each}
    assert "svg" in tags
    assert tags.isdisjoint({"script", "link", "a"})
    assert "onerror" not in keys
    sources = [each["src"] for _, each in page.found if "src" in each]
    assert all(source.startswith("data:image/") for source in sources)
    assert len(sources) == {"alert": 24, "range": 0, "files": 12}[subject]
    if subject == "alert":
        site.cli("report", *arguments, "--output", output, "--no-examples")
        assert "data:image" not in output.read_text()


def test_commands_say_what_is_wrong_with_their_arguments(site):
    file = images().save(site.folder / "clean.npz")
    assert "give either" in site.cli("explain", code=2).err
    assert "no alert 7" in site.cli("explain", "--alert", 7, code=2).err
    assert "calibrate" in site.cli("explain", file, code=2).err
    assert "only one of" in site.cli("report", file, "--since", "1h", code=2).err
    assert "end it in .html" in site.cli("report", "--output", file, code=2).err
    assert "no windows" in site.cli("report", "--output", site.folder / "r.html", code=2).err


def test_without_a_baseline_earlier_inputs_stand_in_and_an_incident_is_remembered(site, hook):
    site.feed("clean", 2)
    site.feed("night", 2)
    site.run()
    assert site.decisions() == [("day", "night", "active")]
    site.feed("night", 2)
    site.run()
    site.cli("swap", "day")
    site.configure(swap=ADVISED)
    site.run()
    site.feed("clean", 2)
    site.feed("night", 2)
    site.run()
    first, second = (each["details"]["diagnosis"] for each in told(hook))
    assert first["changes"][0]["property"] == "brightness"
    assert (first["resembles"], first["accuracy"]) == (None, None)
    assert second["summary"].endswith("which ended after a swap to night.")
    (advice,) = told(hook, "swap.recommended")
    assert advice["text"].startswith(second["summary"])
    assert "drift-monitor approve" in advice["text"]


def test_an_alert_is_told_when_its_diagnosis_fails_and_can_be_explained_later(
    site, hook, monkeypatch
):
    site.configure(swap={"mode": "off"})
    site.feed("clean", 2)
    files = [site.put(images().inputs[[0] * 64]) for _ in range(2)]
    with monkeypatch.context() as patched:
        patched.setattr(diagnoses, "diagnose_alert", lambda *_: 1 / 0)
        site.run()
    (message,) = told(hook)
    assert "drift-monitor explain --alert 1" in message["text"]
    (found,) = site.json("explain", "--alert", 1)
    assert found["changes"][0]["property"] == "frozen"
    for file in files:
        file.unlink()
    (found,) = site.json("explain", "--alert", 1)
    assert found["changes"] == []
    assert "no longer has the inputs" in found["notes"][0]


def test_a_diagnosis_takes_what_is_left_of_the_episode_and_the_weights_that_still_serve(site):
    def diagnosis(context, stream):
        with context.database.read() as tx:
            alert = alerts.find(tx, 1)
        return list(diagnose_alert(context.database, stream, alert))[-1]

    site.configure(swap={"mode": "off"})
    site.feed("clean", 2)
    first = site.feed("night", 2)
    site.run()
    site.feed("night", 1)
    site.run()
    for file in first:
        file.unlink()
    with context_of_site(site) as context:
        stream = context.opened("cameras")
        serving, found = stream.scorers.get("day"), diagnosis(context, stream)
    assert (found["samples"], found["changes"][0]["property"]) == (64, "brightness")

    zoo = site.manifest.parent
    (zoo / "night.safetensors").replace(zoo / "day.safetensors")
    with context_of_site(site) as context:
        reloaded = replace(context.opened("cameras"), retained=[serving])
        assert diagnosis(context, reloaded)["examples"] == found["examples"]


def test_the_gate_fails_on_files_that_would_fire_and_never_passes_for_want_of_evidence(site):
    clean, dark = (images(each).save(site.folder / f"{each}.npz") for each in ("clean", "night"))
    assert "No rule would fire" in site.cli("score", clean, dark, clean, "--gate").err
    assert "at window 3" in site.cli("score", clean, dark, dark, "--gate", code=3).err
    result = site.cli("score", dark, "--gate", "--json", code=3)
    assert "if such inputs went on" in result.err
    assert len(result.out.splitlines()) == 1
    site.cli("score", dark)
    few = images("night", 8).save(site.folder / "few.npz")
    assert "at least 32 samples" in site.cli("score", few, "--gate", code=2).err
    site.configure(rules=[RULE, {"name": "shift", "false_alarms": "1/30d"}])
    assert "shift needs a baseline" in site.cli("score", clean, "--gate", code=2).err


def test_a_csv_has_every_signal_that_json_has(night):
    site, _ = night
    columns = site.cli("history", "--format", "csv").out.splitlines()[0].split(",")
    assert {key for row in site.json("history") for key in row} <= set(columns)
