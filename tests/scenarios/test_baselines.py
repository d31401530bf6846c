"""Calibrating during an alert, and going back."""

import io
from dataclasses import replace

import pytest

from monitor.store import baselines
from monitor.store.upkeep.migrate import open_database
from tests.support.history import STREAM, at


class Terminal(io.StringIO):
    def isatty(self):
        return True


def p_value_of_night(site):
    site.feed("night", 1)
    site.run()
    return site.json("history")[-1]["p_value"]


def test_calibrating_on_a_fault_asks_first_and_can_be_undone(site, monkeypatch):
    site.configure(swap={"mode": "off"})
    site.calibrate(day="clean")
    (good,) = site.json("baselines")
    site.feed("night", 8)
    site.run()
    assert "add --yes" in site.cli("calibrate", "--since", "1d", code=2).err
    monkeypatch.setattr("sys.stdin", Terminal("n\n"))
    assert "nothing was changed" in site.cli("calibrate", "--since", "1d", code=2).err
    assert site.json("baselines") == [good]

    site.cli("calibrate", "--since", "1d", "--yes")
    assert p_value_of_night(site) > 1e-3
    assert good in site.json("baselines", "--restore", good["id"])
    assert p_value_of_night(site) < 1e-10


def test_a_range_before_the_alert_needs_no_question(site):
    site.configure(swap={"mode": "off"})
    for second in range(8):
        site.feed("clean", 1, at=1_600_000_000 + second)
    site.feed("night", 2)
    site.run()
    site.cli("calibrate", "--until", "1d")


@pytest.fixture
def tx(database_url):
    database = open_database(database_url)
    with database.write() as tx:
        yield tx
    database.close()


def test_five_earlier_baselines_are_kept_and_each_only_once(tx):
    infos = [baselines.BaselineInfo("day", "f", "", at(n), 9, False, f"{n}") for n in range(8)]
    for info in (*infos, replace(infos[-1], time=at(9))):
        baselines.save(tx, STREAM, info, info.digest.encode())
    assert baselines.earlier(tx, STREAM) == infos[2:7]
    baselines.restore(tx, STREAM, infos[2].id)
    assert (baselines.catalogue(tx, STREAM), baselines.load(tx, STREAM, "2")) == ([infos[2]], b"2")
    baselines.drop(tx, STREAM, infos[2].id)
    assert baselines.catalogue(tx, STREAM) == []
    assert [info.digest for info in baselines.earlier(tx, STREAM)] == list("24567")
