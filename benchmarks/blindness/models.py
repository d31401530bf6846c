"""Faults of the models, and of what a decision must reach."""

import os

from benchmarks.blindness.case import HEALS, way
from tests.support.http_stub import HttpStub
from tests.support.records import npy
from tests.support.site import RULE, images

# Each sample takes as many seconds as the file `delay` says, for as long as that file exists.
DELAYED_NET = """
import pathlib, time
from monitor.demo import nets

def dawdle(_, inputs):
    delay, began = pathlib.Path(__file__).with_name("delay"), time.monotonic()
    try:
        while time.monotonic() - began < float(delay.read_text() or 0) * len(inputs[0]):
            time.sleep(0.05)
    except FileNotFoundError:
        pass

def build():
    network = nets.build()
    network.register_forward_pre_hook(dawdle)
    return network
"""


def _delayed(case, model, seconds):
    site = case.site()
    site.manifest.with_name("delayed.py").write_text(DELAYED_NET)
    site.edit_model(model, factory="delayed:build")
    case.start(site)
    delay = site.manifest.with_name("delay")
    delay.write_text(str(seconds))
    return site, delay


@way("The active model hangs in a forward pass", "stalled")
def hung_worker(case):
    site, delay = _delayed(case, "day", "inf")
    site.feed("clean", 1)
    yield
    delay.unlink()


@way("A candidate hangs in a forward pass", "stalled")
def hung_selection(case):
    site, delay = _delayed(case, "night", "inf")
    site.feed("night", 2)
    yield
    delay.unlink()


@way("Records arrive four times as fast as the model scores them", "falling_behind")
def slow_model(case):
    site, delay = _delayed(case, "day", 1 / 64)
    window = npy(images().inputs)
    case.repeat(lambda: site.put(window), 0.25)
    yield
    delay.unlink()


@way("A candidate's weights are on a hung mount (a FIFO)", HEALS)
def hung_weights(case):
    case.start(site := case.site())
    weights = site.manifest.with_name("night.safetensors")
    weights.unlink()
    os.mkfifo(weights)
    site.feed("night", 2)
    yield lambda: case.get("swaps")


@way("The active model's weights are gone after a restart", "worker_failing")
def lost_weights(case):
    case.start(site := case.site()).stop()
    weights = site.manifest.with_name("day.safetensors")
    aside = weights.rename(site.folder / "aside")
    daemon = site.start(ready=False)
    daemon.wait_for(lambda: case.verdict()[0] != "failing", "the daemon", interval=1)
    yield
    aside.rename(weights)


@way("A reload brings a rule that needs a baseline, and there is none", "no_baseline")
def no_baseline(case):
    daemon = case.start(site := case.site())
    for rule in ({"name": "shift", "false_alarms": "1/30d"}, RULE):
        site.configure(rules=[rule])
        daemon.post("/api/v1/actions/reload").raise_for_status()
        yield


@way("A rule names a layer that the model does not have", "no_signal")
def no_such_layer(case):
    daemon = case.start(site := case.site(rules=[RULE | {"layer": "mistyped"}]))
    site.feed("night", 3)
    yield
    site.configure(rules=[RULE])
    daemon.post("/api/v1/actions/reload").raise_for_status()


@way("The notifier answers 500", "undelivered")
def broken_notifier(case):
    receiver = case.enter_context(HttpStub(lambda _: (500,)))
    case.start(site := case.site({"notifiers": {"hook": {"type": "webhook", "url": receiver.url}}}))
    site.feed("night", 2)
    yield
    receiver.answer = lambda _: (200,)


@way("The published file cannot be written", "swap_not_served")
def unpublished(case):
    site = case.site(swap={"mode": "auto", "publish": {"type": "file", "path": "out/active.json"}})
    (folder := site.folder / "out").mkdir()
    case.start(site).wait_for((folder / "active.json").exists, "the first publication")
    folder.rename(site.folder / "aside")
    folder.touch()
    site.feed("night", 2)
    yield
    folder.unlink()
    folder.mkdir()


@way("The serving target refuses a swap, and then the way back", "swap_not_served")
def unreverted(case):
    target = case.enter_context(HttpStub())
    site = case.site(swap={"mode": "auto", "target": {"type": "http", "url": target.url}})
    case.start(site)
    target.answer = lambda _: (400,)
    site.feed("night", 2)
    yield
    target.answer = lambda _: (200,)


@way("The serving target restarts on its old model", "target_differs")
def restarted_target(case):
    served = {"model": "day"}

    def answer(request):
        if request.method == "POST":
            served["model"] = request.json()["model"]
        return 200, served

    url = case.enter_context(HttpStub(answer)).url
    target = {"type": "http", "url": url, "confirm_url": url}
    daemon = case.start(site := case.site(swap={"mode": "auto", "target": target}))
    site.feed("night", 2)
    daemon.wait_for(lambda: case.active_model() == "night", "the swap", interval=0.5)
    served["model"] = "day"
    yield
    served["model"] = "night"


@way("The published file is deleted", HEALS)
def deleted_publication(case):
    site = case.site(swap={"mode": "auto", "publish": {"type": "file", "path": "active.json"}})
    case.start(site).wait_for((path := site.folder / "active.json").exists, "the publication")
    path.unlink()
    yield path.exists
