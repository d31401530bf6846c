"""What worked with a release keeps working, and what it stored opens whole."""

import gzip
import json

import pytest

from monitor.store.upkeep.migrate import known_revisions
from tests.release import stored, surface
from tests.support.http_stub import HttpStub
from tests.support.site import images


def test_nothing_public_disappears_and_nothing_appears_unnoticed():
    current, released = surface.current(), surface.released()
    assert not released - current, "a release had these, so they must stay"
    assert not current - released, "if these are meant to last: python -m tests.release.surface"


@pytest.mark.parametrize("revision", known_revisions())
def test_what_a_release_stored_reads_back_and_carries_on(tmp_path, revision):
    folder = stored.HERE / f"schema-{revision}"
    expected = json.loads((folder / "expected.json").read_text())
    database = gzip.decompress((folder / "database.sqlite.gz").read_bytes())
    (tmp_path / "monitor.db").write_bytes(database)
    with HttpStub() as hook:
        site = stored.open_site(tmp_path, hook.url)
        for name in stored.LISTINGS:
            for row, then in zip(site.json(name), expected[name], strict=True):
                assert {key: row[key] for key in then} == then

        now, then = stored.scored(site), expected["score"]
        for signal in ("drift", "adjusted_drift", "effect_size"):
            assert now[signal] == pytest.approx(then[signal], rel=1e-3), (
                "the baseline still applies"
            )
        (probed,) = site.json("score", folder / "probe.safetensors", "--model", "day")
        assert probed["drift"] == pytest.approx(then["drift"], rel=1e-3)

        site.put(images("night", 24).inputs, segment="gate")
        site.run()
    newest = site.json("history")[-1]
    assert (newest["segment"], newest["model"], newest["samples"]) == ("gate", "night", 64)
    assert "shift" in site.status["silenced"]
    delivered = {request.json()["type"] for request in hook.requests}
    assert delivered >= {"alert.firing", "swap.active", "alert.resolved"}


def test_a_released_database_takes_a_model_for_a_segment_and_still_rolls_back(tmp_path):
    database = gzip.decompress((stored.HERE / "schema-0001/database.sqlite.gz").read_bytes())
    (tmp_path / "monitor.db").write_bytes(database)
    with HttpStub() as hook:
        site = stored.open_site(tmp_path, hook.url)
        site.configure(swap={**site.stream["swap"], "per_segment": True, "return_home": False})
        site.cli("unpin")
        site.cli("rollback", "--segment", "gate")
        site.run()
    assert (site.status["active_model"], site.status["segment_models"]) == (
        "night",
        {"gate": "day"},
    )
