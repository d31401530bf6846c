"""The commands' contract: keys, exit codes, and what they leave alone."""

import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support.http_stub import HttpStub
from tests.support.processes import free_port
from tests.support.site import Site, images

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def used(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("used"))
    site.feed("clean", 1, segment="[red]", at=1_600_000_000)
    for second in (30, 60, 120):
        site.feed("night", 1, segment="=1+1", at=1_600_000_000 + second)
    site.run()
    return site


def saved(site, shift, count=64):
    return images(shift, count).save(site.folder / f"{shift}.npz")


def test_json_has_the_promised_keys(used):
    promised = {
        "history": "time stream segment model model_version metric samples drift layers",
        "alerts": "id time resolved_at stream segment rule state",
        "swaps": "id time stream from_model to_model reason state",
        "status": "stream active_model samples rejected_records",
    }
    for command, keys in promised.items():
        assert used.json(command)[0].keys() >= set(keys.split())


def test_help_and_queries_import_no_torch_and_ignore_the_time_zone(used):
    script = """
import sys
from monitor.cli.app import app
for command in ("--help", "status", "alerts", "swaps", "history --json --since 2020-09-13T12:28"):
    app(command.split(), standalone_mode=False)
assert "torch" not in sys.modules
"""
    env = os.environ | {"TZ": "Asia/Kolkata"}
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, cwd=used.folder, env=env, capture_output=True, check=True)
    times = [json.loads(line)["time"] for line in done.stdout.splitlines() if line.startswith(b"{")]
    assert times == ["2020-09-13T12:28:40.000000Z"]


def test_names_stay_text_in_tables_and_spreadsheets(used):
    assert "[red]" in used.cli("history").out
    for command in ("history", "alerts"):
        rows = list(csv.DictReader(io.StringIO(used.cli(command, "--format", "csv").out)))
        assert rows[-1]["segment"] == "'=1+1"


def test_ranges_include_both_ends(used):
    middle = used.json("history")[1]["time"]
    assert len(used.json("history", "--since", middle)) == 3
    assert len(used.json("history", "--until", middle)) == 2
    assert "swap them" in used.cli("history", "--since", "1h", "--until", "2h", code=2).err


def test_score_and_rank_use_the_active_model(used):
    night, clean = saved(used, "night"), saved(used, "clean")
    assert (
        used.json("score", night)[0]["drift"]
        < 0.05
        < used.json("score", night, "--model", "day")[0]["drift"]
    )
    ranked = used.json("rank", night, clean)
    assert [(row["file"], row["choice"]) for row in ranked] == [
        (str(night), "night"),
        (str(clean), "day"),
    ]
    assert [model["name"] for model in ranked[1]["models"]] == ["day", "night"]
    assert used.json("rank", night, "--fine-tune", "leep")[0]["choice"] == "night"


def test_reading_commands_store_nothing(site):
    file = saved(site, "night", 100)
    assert [row["samples"] for row in site.json("score", file, file, "--window", 80)] == [
        80,
        80,
        40,
    ]
    site.cli("rank", file)
    site.cli("check")
    assert (site.json("history"), site.status["active_model"]) == ([], "day")
    assert not list(site.folder.glob("monitor.db*"))


def test_a_models_own_printing_stays_out_of_the_json(site):
    code = "from monitor.demo import nets\ndef build(): print('hello'); return nets.build()"
    site.manifest.with_name("chatty.py").write_text(code)
    site.edit_model("day", factory="chatty:build")
    assert len(site.json("score", saved(site, "clean"))) == 1


def test_calibration_adds_signals_for_its_own_settings_only(site):
    file = saved(site, "clean")
    assert "p_value" not in site.json("score", file)[0]
    site.calibrate(day="clean")
    (row,) = site.json("score", file)
    assert row["p_value"] > 0.01
    assert row["estimated_accuracy"] == pytest.approx(row["accuracy"], abs=0.1)
    other = site.cli("score", file, "--metric", "cosine", "--json")
    assert "p_value" not in other.out
    assert "stale" in other.err


def test_calibration_from_an_image_folder_and_from_the_source(site):
    batch = images(count=200)
    for index, (pixels, label) in enumerate(zip(batch.inputs, batch.labels, strict=True)):
        folder = site.folder / "photos" / f"class-{label}"
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[0]).save(folder / f"{index}.PNG")
    (folder / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
    (row,) = site.json("calibrate", site.folder / "photos")
    assert (row["samples"], row["labelled"]) == (200, True)
    assert row["accuracy"] > 0.75
    assert "Calibrate on at least" in row["advice"][0]

    for day in range(3):
        site.feed("clean", 1, at=1_600_000_000 + 86_400 * day)
    (row,) = site.json("calibrate", "--since", "2020-09-14", "--until", "2020-09-16")
    assert (row["samples"], row["labelled"]) == (128, False)


@pytest.mark.parametrize("command", ["score", "rank", "calibrate", "check"])
def test_a_file_that_the_model_refuses_is_bad_input(site, command):
    np.save(site.folder / "odd.npy", np.zeros((40, 5, 28, 28), np.float32))
    result = site.cli(command, site.folder / "odd.npy", code=2)
    assert "odd.npy" in result.err
    assert "Traceback" not in result.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["score", "missing.npy"], "missing.npy: no such file"),
        (["score", "x", "--model", "nigh"], "did you mean night?"),
        (["score", "x", "--rank-ratio", "0"], "--rank-ratio"),
        (["status", "--stream", "camera"], "did you mean cameras?"),
        (["calibrate"], "name known-good files"),
        (["init"], "exists"),
    ],
)
def test_bad_usage_exits_2_with_the_fix(site, arguments, message):
    assert message in site.cli(*arguments, code=2).err


def test_check_tells_an_outage_from_a_mistake(site):
    site.spool.rmdir()
    assert "streams.cameras.source" in site.cli("check", code=1).err
    site.configure(rules=[{"name": "a", "layer": "block1.nrm", "above": 1}])
    assert "did you mean block1.norm?" in site.cli("check", code=2).err


def test_check_finds_rules_that_the_model_or_the_metric_cannot_fire(site):
    site.configure(drift={"metric": "cosine"}, rules=[{"name": "a", "above": 0.5}])
    assert "a cannot fire" in site.cli("check").out
    site.configure(rules=[{"name": "a", "signal": "entropy", "above": 1}])
    site.cli("check")
    site.edit_model("day", outputs="none")
    assert "needs a classifier" in site.cli("check", code=2).err


def test_the_example_configs_work(site, tmp_path):
    for config in (ROOT / "config.yaml", tmp_path / "new" / "config.yaml"):
        site.config = config
        if not config.exists():
            site.cli("init")
        assert {row["state"] for row in site.json("check")} == {"ok"}


def test_notify_test_says_which_receiver_failed(site):
    with HttpStub() as stub:
        urls = {"up": stub.url, "down": f"http://127.0.0.1:{free_port()}"}
        site.configure({"notifiers": {n: {"type": "webhook", "url": u} for n, u in urls.items()}})
        result = site.cli("notify-test", code=1)
    assert (result.out, result.err[:5]) == ("up: delivered\n", "down:")
    assert stub.requests[0].json()["type"] == "test"


def test_a_backup_opens_with_the_same_history(used, site):
    used.cli("backup", site.folder / "monitor.db")
    assert site.json("history") == used.json("history")


def test_bench_reports_a_rate_and_its_stages_and_stores_nothing(site):
    (row,) = site.json("bench", saved(site, "clean", 40), "--seconds", 0.1)
    assert row["samples_per_second"] == pytest.approx(40 * row["records_per_second"])
    assert list(row["stage_seconds"]) == ["decode", "score", "store"]
    assert all(0 < share < 1 for share in row["stage_seconds"].values())
    assert "samples a second" in site.cli("bench", "--seconds", 0.1).out
    assert not list(site.folder.glob("monitor.db*"))
