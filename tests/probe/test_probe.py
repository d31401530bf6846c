import copy
import multiprocessing
import queue
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from structlog.testing import capture_logs

from monitor.domain.errors import BadRecord, Cause, UsageError
from monitor.models.factories import build
from monitor.models.version import version_of
from monitor.probe import attach, reporter, watcher
from monitor.records.probe_record import decode_probed
from tests.models import plain
from tests.models.rig import layer_scores, load, noise, scores_of

IMAGES = noise(8, 3, 16, 16)
X = torch.from_numpy(IMAGES)


def served(name="cnn", **args):
    """The network that `load` gives, as a server would hold it."""
    return build(f"tests.models.nets:{name}", args, Path()).eval()


class Inbox(list):
    def __call__(self, record, segment):
        self.append((segment, decode_probed(record)))

    @property
    def probed(self):
        return [batch.probed for _, batch in self]

    @property
    def samples(self):
        return [each.tally.samples for each in self.probed]

    def scores(self):
        first, *rest = (each.tally for each in self.probed)
        return scores_of(sum(rest, first).moments)


@pytest.fixture
def inbox():
    return Inbox()


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(
    ("name", "args", "inputs"),
    [
        ("cnn", {}, noise(128, 3, 32, 32)),
        ("dead", {}, IMAGES),
        ("kinds", {}, IMAGES),
        ("Odd", {"quirk": "twice"}, IMAGES),
        ("bare_norm", {"mean": 100, "var": 0.01}, 100 + 0.1 * noise(32, 3, 64, 64)),
    ],
)
def test_moments_match_float64_and_outputs_are_untouched(inbox, name, args, inputs, layout):
    model = served(name, **args).to(memory_format=layout)
    expected = plain.scores(model, inputs)["wasserstein"]
    x = torch.from_numpy(inputs).to(memory_format=layout)
    without = model(x)
    with attach(model, inbox) as probe:
        assert torch.equal(model(x), without)
    assert inbox.scores() == pytest.approx(expected, rel=1e-4)
    assert (probe.sent, probe.dropped) == (len(inputs), {})


@pytest.mark.parametrize(
    ("name", "inputs"), [("cnn", IMAGES), ("Text", np.arange(24).reshape(3, 8))]
)
def test_the_daemons_model_adopts_the_record(inbox, name, inputs):
    model, zoo_model = served(name), load(name)
    with attach(model, inbox), torch.inference_mode():
        model(torch.from_numpy(inputs))
    (probed,) = inbox.probed
    assert probed.version == zoo_model.version
    adopted = scores_of(zoo_model.adopt(probed.tally.moments))
    assert adopted == pytest.approx(layer_scores(zoo_model, inputs), rel=1e-4)


def test_records_go_out_by_samples_and_by_age():
    model, records = served(), queue.Queue()
    with attach(model, lambda record, _: records.put(record), samples=16, max_age=3600):
        for _ in range(3):
            model(X)
        assert decode_probed(records.get(timeout=30)).probed.tally.samples == 16
    assert decode_probed(records.get_nowait()).probed.tally.samples == 8
    with attach(model, lambda record, _: records.put(record), max_age=0.01):
        model(X[:1])
        assert decode_probed(records.get(timeout=30)).probed.tally.samples == 1


def test_threads_keep_their_calls_and_segments_apart(inbox):
    model = served()

    def serve(camera):
        with probe.segment(f"camera {camera}"):
            for _ in range(10):
                model(X + camera)

    with attach(model, inbox, max_age=3600) as probe, ThreadPoolExecutor(4) as pool:
        list(pool.map(serve, range(4)))
    assert inbox.samples == [80] * 4
    for segment, batch in inbox:
        expected = plain.scores(model, IMAGES + int(segment[-1]))["wasserstein"]
        assert scores_of(batch.probed.tally.moments) == pytest.approx(expected, rel=1e-4)


def test_a_segment_has_the_name_that_the_daemon_and_the_follower_give_it(inbox):
    model = served()
    with attach(model, inbox) as probe:
        for name in (b"door", None, 7):
            with probe.segment(name):
                model(X)
    assert {segment for segment, _ in inbox} == {"door", "", "7"}


def test_open_segments_are_bounded_without_loss(inbox, monkeypatch):
    monkeypatch.setattr(reporter, "MAX_OPEN_SEGMENTS", 2)
    model = served()
    with attach(model, inbox, max_age=3600) as probe:
        for segment in "abca":
            with probe.segment(segment):
                model(X)
    assert [segment for segment, _ in inbox] == list("abca")


def test_a_stuck_destination_blocks_nothing_and_losses_are_counted(monkeypatch):
    monkeypatch.setattr(reporter, "_MAX_QUEUED_CALLS", 16)
    model, release = served(), threading.Event()
    with attach(model, lambda *_: release.wait(60), samples=1) as probe:
        for _ in range(40):
            model(X)
        assert not probe.flush(timeout=0.01)
        release.set()
    assert probe.sent <= 17 * 8
    assert probe.dropped == {"queue_full": 40 * 8 - probe.sent}


def test_a_failing_destination_is_counted_and_logged_once():
    model = served()
    with capture_logs() as logs, attach(model, lambda *_: 1 / 0, samples=1) as probe:
        model(X), model(X)
    assert (probe.sent, probe.dropped) == (0, {"send_failed": 16})
    assert ["ZeroDivisionError" in entry["error"] for entry in logs] == [True]


@pytest.mark.parametrize(
    ("serve", "reason"),
    [
        (lambda model: model(X * torch.nan), "non_finite"),
        (lambda model: model.forward(X), "outside_call"),
        (lambda model: copy.deepcopy(model)(X), "outside_call"),
        (lambda model: model.train()(X), "training"),
    ],
)
def test_a_call_that_cannot_be_trusted_is_dropped(inbox, serve, reason):
    model = served()
    with attach(model, inbox) as probe:
        model(X)
        serve(model)
    assert (inbox.samples, probe.dropped) == ([8], {reason: 8})


def test_a_fault_in_the_probe_does_not_reach_serving(inbox, monkeypatch):
    model = served()
    without = model(X)
    monkeypatch.setattr(watcher, "plain_sums", lambda *_: 1 / 0)
    with attach(model, inbox) as probe:
        assert torch.equal(model(X), without)
    assert probe.dropped == {"error": 8}


def test_a_call_that_the_model_refuses_leaves_no_trace(inbox):
    model = served()
    with attach(model, inbox):
        with pytest.raises(RuntimeError, match="Kernel size"):
            model(X[:, :, :2, :2])
        model(X)
    assert inbox.scores() == pytest.approx(plain.scores(model, IMAGES)["wasserstein"], rel=1e-4)


def test_new_weights_are_reported_under_their_own_version(inbox):
    model, versions = served(), []
    with attach(model, inbox) as probe:
        model(X)
        versions.append(version_of(model))
        model.load_state_dict(served("dead").state_dict(), assign=True)
        model(X)
        versions.append(version_of(model))
        model[1].running_mean.add_(1)
        model(X)
        probe.flush()
        model(X)
        versions.append(version_of(model))
    assert [each.version for each in inbox.probed] == versions
    assert probe.dropped == {"weights_changed": 8}
    expected = plain.scores(model, IMAGES)["wasserstein"]
    assert scores_of(inbox.probed[-1].tally.moments) == pytest.approx(expected, rel=1e-4)


def test_a_share_of_the_inputs_is_forwarded_as_they_came(inbox):
    model = served("Odd", quirk="in place")
    with attach(model, inbox, input_share=0.25):
        for row in X.split(1):
            model(row.clone())
    np.testing.assert_array_equal(inbox[0][1].inputs, IMAGES[3::4])


def test_inputs_are_shed_before_moments_are(inbox):
    def small(record, segment):
        if len(record) > 12_000:
            raise BadRecord(Cause.OVERSIZED, "too large")
        inbox(record, segment)

    model = served()
    with attach(model, small, input_share=1):
        model(X)
    assert (inbox.samples, len(inbox[0][1])) == ([8], 2)


def test_a_directory_gets_a_file_under_the_segment(tmp_path):
    model = served()
    with attach(model, tmp_path / "spool") as probe, probe.segment("gate"):
        model(X)
    (file,) = (tmp_path / "spool" / "gate").iterdir()
    assert decode_probed(file.read_bytes()).probed.version == probe.version


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_worker_reports_its_own_calls_only(tmp_path):
    model = served("tabular")

    def worker():
        model(torch.ones(3, 5))
        probe.close()

    with attach(model, tmp_path, max_age=3600) as probe:
        model(torch.ones(2, 5))
        child = multiprocessing.get_context("fork").Process(target=worker, daemon=True)
        child.start()
        child.join(60)
    records = [decode_probed(file.read_bytes()) for file in tmp_path.iterdir()]
    assert sorted(record.probed.tally.samples for record in records) == [2, 3]


def test_a_program_that_just_exits_sends_what_is_held_and_imports_little(tmp_path):
    program = f"""
import sys, torch
from monitor.probe import attach
heavy = {{"torch._dynamo", "kafka", "scipy", "sqlalchemy", "pydantic"}} & set(sys.modules)
assert not heavy, heavy
model = torch.nn.BatchNorm1d(2).eval()
attach(model, {str(tmp_path)!r})
model(torch.ones(5, 2))
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    (file,) = tmp_path.iterdir()
    assert decode_probed(file.read_bytes()).probed.tally.samples == 5


@pytest.mark.parametrize("compiled_first", [False, True])
def test_a_compiled_model_is_probed_without_breaking_its_graph(inbox, compiled_first):
    torch.compiler.reset()
    model = served("Odd", quirk="twice")
    without, expected = model(X), plain.scores(model, IMAGES)["wasserstein"]
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    with torch.no_grad():
        if compiled_first:
            compiled(X)
        with attach(compiled if compiled_first else model, inbox) as probe:
            torch.testing.assert_close(torch.cat([compiled(X[:3]), compiled(X[3:])]), without)
        torch.testing.assert_close(compiled(X), without)
    assert (probe.version, probe.sent, probe.dropped) == (version_of(model), 8, {})
    assert inbox.scores() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: torch.export.export(served(), (X,)), "cannot see into a ExportedProgram"),
        (lambda: torch.export.export(served(), (X,)).module(), "exported graph"),
        (lambda: served("folded"), "folded away"),
    ],
)
def test_what_hooks_cannot_see_is_refused(inbox, make, message):
    with pytest.raises(UsageError, match=message):
        attach(make(), inbox)


@pytest.mark.parametrize(
    ("to", "message"),
    [
        ("https://localhost/moments", "kafka://host:port/topic"),
        ("kafka://localhost:9092", "kafka://host:port/topic"),
        ("kafka://user:secret@localhost:9092/moments", "bootstrap_servers: .*host:port"),
        ({"type": "kafka", "bootstrap_servers": "localhost"}, "topic: Field required"),
    ],
)
def test_a_wrong_destination_is_refused_at_once(to, message):
    with pytest.raises(UsageError, match=message) as refusal:
        attach(served(), to)
    assert "secret" not in str(refusal.value)
