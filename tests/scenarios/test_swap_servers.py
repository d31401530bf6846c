"""The database, users' files and the servers come to agree, and never behind anyone's back."""

import json
import shutil
import signal

import pytest

from tests.support.http_stub import HttpStub
from tests.support.site import Site
from tests.support.swapping import TO_NIGHT, firing, follow_advice, shift

PUBLISH = {"type": "file", "path": "active.json"}
SLOW_NET = """
import pathlib, time
from monitor.demo import nets

def build(classes):
    def wedge(*_):
        pathlib.Path(__file__).with_name("reached").touch()
        time.sleep(600)

    network = nets.build(classes)
    network.register_forward_pre_hook(wedge)
    return network
"""


@pytest.fixture(params=[pytest.param("auto", marks=pytest.mark.slow), "recommend"])
def swap(request, site):
    site.configure(swap={"mode": request.param, "cooldown": "0s", "publish": PUBLISH})
    return site.stream["swap"]


def published(site):
    swap = json.loads((site.folder / "active.json").read_text())
    return swap["model"], swap["generation"]


def overwrite_day(site):
    zoo = site.manifest.parent
    shutil.copy(zoo / "night.safetensors", zoo / "day.safetensors")


def test_the_first_model_is_published_and_an_edit_of_it_reaches_servers(site, swap):
    with HttpStub() as target:
        site.configure(swap={**swap, "target": {"type": "http", "url": target.url}})
        site.run()
        assert (published(site), target.requests) == (("day", 0), [])
        site.configure(model="night")
        site.run()
    assert (site.decisions(), published(site)) == ([TO_NIGHT], ("night", 1))
    assert [request.json()["model"] for request in target.requests] == ["night"]


def test_a_pin_holds_an_edit_of_the_model(site, swap):
    site.run()
    site.cli("pin")
    site.configure(model="night")
    site.run()
    assert (site.status["active_model"], published(site)) == ("day", ("day", 0))
    site.cli("unpin")
    site.run()
    assert published(site) == ("night", 1)


def test_overwritten_weights_wait_for_unpin_and_approval_while_the_old_ones_score(site, swap):
    daemon = site.start()
    old = site.status["model_version"]
    site.cli("pin")
    overwrite_day(site)
    daemon.signal(signal.SIGHUP)
    daemon.wait_for(lambda: '"reloaded"' in daemon.log, "the reload")
    site.feed("clean", 1)
    (window,) = daemon.wait_for(lambda: site.json("history"), "a window")
    assert (window["model_version"], site.status["model_version"]) == (old, old)
    assert "new weights of day waits, as day is pinned" in site.status["next_step"]
    site.cli("unpin")
    if swap["mode"] == "recommend":
        assert site.status["model_version"] == old
        site.cli("approve", 1)
    daemon.wait_for(lambda: published(site) == ("day", 1), "the swap")
    assert site.status["model_version"] != old


def test_weights_that_await_approval_are_watched_with_and_lapse_when_put_back(site):
    site.configure(swap={"publish": PUBLISH})
    site.run()
    weights = site.manifest.with_name("day.safetensors")
    original = weights.read_bytes()
    overwrite_day(site)
    shift(site, "night", 1)
    (waiting,), (window,) = site.json("swaps"), site.json("history")
    assert (waiting["state"], published(site)) == ("recommended", ("day", 0))
    assert window["model_version"] == waiting["to_version"]
    weights.write_bytes(original)
    site.run()
    assert "files have changed again" in site.cli("approve", 1, code=2).err


def test_a_cached_candidate_whose_file_is_broken_reaches_nobody(site, swap):
    daemon = site.start()
    site.feed("clean", 1)
    daemon.wait_for(lambda: site.json("history"), "a window")
    site.cli("select")
    daemon.wait_for(site.decisions, "the selection that loads the zoo")
    weights = site.manifest.with_name("night.safetensors")
    weights.write_bytes(weights.read_bytes()[:1000])
    site.feed("night", 2)
    daemon.wait_for(lambda: "model-unreadable" in firing(site), "the alert")
    assert {state for *_, state in site.decisions()} == {"kept"}
    site.cli("swap", "night")
    daemon.wait_for(lambda: site.decisions()[-1][2] == "failed", "the operator's swap to fail")
    assert published(site) == ("day", 0)


def test_an_operators_swap_does_not_wait_for_a_selection(site, swap):
    site.manifest.with_name("slow_net.py").write_text(SLOW_NET)
    site.edit_model(
        "slow", factory="slow_net:build", args={"classes": 10}, weights="night.safetensors"
    )
    site.feed("night", 2)
    daemon = site.start()
    daemon.wait_for(site.manifest.with_name("reached").exists, "the selection to begin")
    site.cli("swap", "night")
    daemon.wait_for(lambda: site.status["active_model"] == "night", "the swap")


@pytest.mark.parametrize("mode", ["auto", "recommend"])
def test_a_rolling_update_that_replaces_the_weights_completes(tmp_path, postgres_url, mode):
    top = {"database": postgres_url, "lease": "2s"}
    settings = {"swap": {"mode": mode}, "source": {"type": "directory", "path": "../old/spool"}}
    with Site(tmp_path / "old", top, **settings) as old, Site(tmp_path / "new", top) as new:
        new.configure(**settings)
        overwrite_day(new)
        leaving = old.start()
        leaving.wait_for(lambda: old.status["controller"], "the old replica to lead")
        arriving = new.start()  # which waits until it is ready
        if mode == "recommend":
            assert old.decisions() == [("day", "day", "recommended")]
            old.cli("approve", 1)
        arriving.wait_for(lambda: old.decisions() == [("day", "day", "active")], "the swap")
        leaving.stop()
        old.feed("night", 1)
        (window,) = arriving.wait_for(lambda: old.json("history"), "a window")
        assert (window["generation"], window["drift"] < 0.05) == (1, True)


@pytest.mark.parametrize("pinned", [False, True])
def test_a_restored_backup_is_reconciled_with_what_is_published(site, swap, pinned):
    site.run()
    site.cli("pin" if pinned else "unpin")
    site.cli("backup", site.folder / "backup.db")
    site.cli("unpin")
    for model in ("night", "day", "night"):
        site.cli("swap", model)
        site.run()
    for file in site.folder.glob("monitor.db*"):
        file.unlink()
    (site.folder / "backup.db").rename(site.folder / "monitor.db")
    site.run()
    kept = "day" if pinned else "night"
    assert (site.status["active_model"], published(site)) == (kept, (kept, 4))
    site.cli("unpin")
    shift(site, "night" if pinned else "clean")
    follow_advice(site)
    assert published(site) == ("night" if pinned else "day", 5)


def test_a_published_file_that_is_deleted_comes_back(site, swap):
    shift(site, "night")
    follow_advice(site)
    (site.folder / "active.json").unlink()
    site.run()
    assert published(site) == ("night", 1)


def test_a_targets_error_is_shown_while_it_is_tried_again(site):
    with HttpStub(lambda request: (503,)) as target:
        site.configure(swap={"target": {"type": "http", "url": target.url}})
        daemon = site.start()
        site.cli("swap", "night")
        daemon.wait_for(lambda: site.json("swaps")[0]["problem"], "the target's error")
        assert "503" in site.status["next_step"]
