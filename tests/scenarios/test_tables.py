"""A tabular model's stream: segments within a record, bad rows, and the signals of a table."""

import numpy as np
import pytest
import safetensors.torch

from monitor.worker import windowing
from tests.support import blobs
from tests.support.records import npz, parquet
from tests.support.site import images

NUMBERS = [f"x{number}" for number in range(blobs.FEATURES - 1)]
FEATURES = [{"name": name, "fill": 0} for name in NUMBERS]
FEATURES.append({"name": "plan", "categories": ["free", "plus"]})


@pytest.fixture
def shop(site):
    safetensors.torch.save_file(blobs.weights(), site.manifest.with_name("table.safetensors"))
    site.manifest.write_text(
        "models: {table: {factory: 'tests.support.blobs:network', weights: table.safetensors}}"
    )
    records = {"features": FEATURES, "segment": {"field": "region"}}
    site.configure(model="table", records=records, rules=[], window={"samples": 32})
    return site


def table(count):
    """North and south take turns."""
    columns = dict(zip(NUMBERS, blobs.draw(count).inputs.T.tolist(), strict=False))
    return columns | {"plan": ["free"] * count, "region": ["north", "south"] * (count // 2)}


def test_each_segment_of_a_record_has_its_own_windows_and_alerts(shop):
    gaps = {"name": "gaps", "signal": "missing_values", "above": 0.05}
    plans = {"name": "plans", "signal": "unseen_categories", "above": 0.1}
    shop.configure(rules=[gaps, plans])
    columns = table(64)
    columns["x0"][0::2], columns["plan"][1::4] = [None] * 32, ["team"] * 16
    shop.put(parquet(columns), name="all.parquet")
    shop.run()
    assert {(a["rule"], a["segment"]): a["value"] for a in shop.json("alerts")} == {
        ("gaps", "north"): pytest.approx(1 / 12),
        ("plans", "south"): 0.5,
    }
    for start, window in enumerate(sorted(shop.json("history"), key=lambda w: w["segment"])):
        (own := shop.folder / "own.parquet").write_bytes(
            parquet({name: cells[start::2] for name, cells in columns.items()})
        )
        assert window["drift"] == pytest.approx(shop.json("score", own)[0]["drift"], 1e-5)


def test_a_bad_row_is_counted_and_later_labels_still_find_their_rows(shop):
    shop.configure(labels={"min_samples": 8})
    columns, labels = table(66), blobs.draw(66).labels.tolist()
    columns["plan"][4:6] = None, None
    shop.put(parquet(columns), name="a")
    (shop.folder / "labels.csv").write_text("id,label\n" + "".join(f"a,{n}\n" for n in labels))
    shop.cli("label", shop.folder / "labels.csv")
    shop.run()
    assert [shop.status[k] for k in ("samples", "rejected_records", "rejected_rows")] == [64, 0, 2]
    (rejection,) = shop.json("rejections")
    assert "2 rows were left out, the first of them: row 5: plan" in rejection["detail"]
    (whole := shop.folder / "whole.parquet").write_bytes(parquet(columns | {"labels": labels}))
    (inline,) = shop.json("score", whole, "--window", 64)
    assert np.mean([w["nll"] for w in shop.json("history")]) == pytest.approx(inline["nll"], 1e-4)


def test_a_rule_on_a_share_needs_a_feature_that_has_one(site):
    site.configure(rules=[{"name": "gaps", "signal": "missing_values", "above": 0.1}])
    assert "fill" in site.cli("check", code=2).err


@pytest.mark.slow
def test_a_record_of_too_much_work_is_rejected_and_the_stream_goes_on(site, monkeypatch):
    monkeypatch.setattr(windowing, "MAX_PASSES", 1)
    site.put(npz(inputs=np.zeros((2_000_000, 1, 1, 1), np.uint8), compressed=True))
    site.put(npz(inputs=np.zeros((20_000, 1, 28, 28), np.uint8), compressed=True))
    site.put(images().inputs)
    site.run()
    too_many, too_slow = site.json("rejections")
    assert "2,000,000 samples" in too_many["detail"]
    assert "would hold up the stream" in too_slow["detail"]
    assert site.status["samples"] == 64
