"""Every route to the same samples gives the same score."""

import base64
import csv
import io
import tempfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from monitor.cli.commands.start import STARTER
from monitor.config.manifest import load_manifest
from monitor.config.stream.drift import ComputeSettings, DriftSettings
from monitor.config.stream.records import DecodeSettings
from monitor.domain.records import Batch
from monitor.domain.signals import Metric
from monitor.models.zoo import Zoo
from monitor.offline.score import score_sequence
from monitor.scoring.scorer import NoBaselines, Scorers
from monitor.sources.files import read_files, split_records
from tests.records.clients import http_request, json_request, raw_request, typed_request
from tests.support import blobs
from tests.support.records import as_json, decode, encoded, npy, npz, parquet

PLANS = ["free", "plus", "équipe"]
NUMBERS = [f"x{number}" for number in range(blobs.FEATURES - len(PLANS))]


def as_rows(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def as_csv(columns, delimiter=",", decimal="."):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    writer.writerow(name.upper() for name in columns)
    for row in zip(*columns.values(), strict=True):
        writer.writerow("" if cell is None else str(cell).replace(".", decimal) for cell in row)
    return text.getvalue().encode("utf-8-sig")


def as_tensors(columns):
    plans = np.array([(plan or "").encode() for plan in columns["plan"]], object)
    return {name: np.array(columns[name], float) for name in NUMBERS} | {"plan": plans}


def as_nullable_tensors(columns):
    kinds = dict.fromkeys(NUMBERS, "FP64") | {"plan": "BYTES"}
    inputs = [
        {"name": name, "datatype": kinds[name], "shape": [len(cells)], "data": cells}
        for name, cells in columns.items()
    ]
    return as_json({"inputs": inputs})


def without_missing(row):
    return {name.title(): cell for name, cell in row.items() if cell is not None or name == "x0"}


def as_split_frame(columns):
    return {"columns": list(columns), "data": list(zip(*columns.values(), strict=True))}


def as_numbered_columns(columns):
    return as_json({name: dict(enumerate(cells)) for name, cells in columns.items()})


def as_boxed_rows(columns):
    rows = [{name: [cell] for name, cell in row.items()} for row in as_rows(columns)]
    return as_json({"instances": rows})


def as_arrays(columns):
    return npz(**as_tensors(columns) | {"plan": np.array([p or "" for p in columns["plan"]])})


TABLE_ROUTES = {
    "CSV": as_csv,
    "German CSV": lambda columns: as_csv(columns, ";", ","),
    "JSON Lines": lambda columns: as_json(*as_rows(columns)),
    "sparse JSON Lines": lambda columns: as_json(*map(without_missing, as_rows(columns))),
    "JSON list": lambda columns: as_json(as_rows(columns)),
    "JSON columns": as_json,
    "V1 rows": lambda columns: as_json({"instances": as_rows(columns)}),
    "V1 columns": lambda columns: as_json({"inputs": columns}),
    "log": lambda columns: as_json(*({"instances": [row]} for row in as_rows(columns))),
    "V1 rows of lists": as_boxed_rows,
    "pandas": as_numbered_columns,
    "MLflow": lambda columns: as_json({"dataframe_split": as_split_frame(columns)}),
    "npz": as_arrays,
    "Parquet": lambda columns: parquet(columns, row_group_size=7),
    "JSON tensors": as_nullable_tensors,
    "binary tensors": lambda columns: http_request(as_tensors(columns)),
    "protobuf": lambda columns: raw_request(as_tensors(columns)),
}


def pictures(pixels):
    return [Image.fromarray(each[0]) for each in pixels]


def as_pages(pixels, kind):
    first, *rest = pictures(pixels)
    return encoded(first, kind, save_all=True, append_images=rest)


def as_pngs(pixels):
    return [encoded(picture) for picture in pictures(pixels)]


def in_base64(pixels):
    return [base64.b64encode(png).decode() for png in as_pngs(pixels)]


IMAGE_ROUTES = {
    "npy": npy,
    "npy without channels": lambda pixels: npy(pixels[:, 0]),
    "12 bits": lambda pixels: npy(pixels.astype(np.uint16) << 4),
    "npz": lambda pixels: npz(inputs=np.asfortranarray(pixels), compressed=True),
    "safetensors": lambda pixels: safetensors.numpy.save({"inputs": pixels}),
    "TIFF": lambda pixels: as_pages(pixels, "TIFF"),
    "animated PNG": lambda pixels: as_pages(pixels, "PNG"),
    "GIF": lambda pixels: as_pages(pixels, "GIF"),
    "V1": lambda pixels: as_json({"instances": [{"b64": text} for text in in_base64(pixels)]}),
    "CSV": lambda pixels: "\n".join(["inputs", *in_base64(pixels)]).encode(),
    "BYTES": lambda pixels: raw_request({"x": np.array(as_pngs(pixels), object)}),
    "JSON tensor": lambda pixels: json_request({"x": pixels}),
    "typed protobuf": lambda pixels: typed_request({"x": pixels}),
}


def drift(scorer, batches):
    ((_, scores),) = score_sequence(scorer, batches, 1000)
    return scores.drift


def ways_in(value, keys):
    """As a record, as a file that a command reads in parts, and as `send` sends that file."""
    decoding = DecodeSettings(**keys)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "inputs")).write_bytes(value)
        return [
            [decode(value, **keys)],
            [batch for _, batch in read_files([path], decoding, chunk=5)],
            [decode(part, **keys) for part in split_records(path, decoding.max_size, decoding)],
        ]


def assert_same_scores(scorer, expected, routes, given, keys):
    right = drift(scorer, [expected])
    for name, write in routes.items():
        for batches in ways_in(write(given), keys):
            assert sum(map(len, batches)) == len(expected), name
            assert drift(scorer, batches) == pytest.approx(right, 1e-4), name


@pytest.fixture(scope="module")
def tabular(tmp_path_factory):
    return blobs.scorers_of(tmp_path_factory.mktemp("zoo"), m={"weights": blobs.weights()}).get("m")


@settings(max_examples=8)
@given(st.integers(0, 1 << 32), st.integers(3, 20), st.sampled_from([0, 0.3]))
def test_a_table_with_scaling_fills_and_categories(tabular, seed, count, missing):
    rng = np.random.default_rng(seed)
    means, fills = rng.normal(0, 100, (2, len(NUMBERS)))
    stds = rng.uniform(1, 50, len(NUMBERS))
    values = rng.normal(means, stds, (count, len(NUMBERS))).round(2)
    plans = rng.choice([*PLANS, "unheard of"], count)
    gaps = rng.random((count, len(NUMBERS) + 1)) < missing
    gaps[1] |= missing > 0  # a row of nothing but gaps
    gaps[-1, 0] = False  # which at the end of a CSV is a spreadsheet's margin
    cells = np.where(gaps, None, np.column_stack([values.astype(object), plans.astype(object)]))
    columns = dict(zip([*NUMBERS, "plan"], cells.T.tolist(), strict=True))
    features = [
        {"name": name, "mean": mean, "std": std, "fill": fill}
        for name, mean, std, fill in zip(NUMBERS, means, stds, fills, strict=True)
    ] + [{"name": "plan", "categories": PLANS, "one_hot": True, "fill": "free"}]

    scaled = (np.where(gaps[:, :-1], fills, values) - means) / stds
    one_hot = np.where(gaps[:, -1], "free", plans)[:, None] == np.array(PLANS)
    expected = Batch(np.column_stack([scaled, one_hot]).astype(np.float32))
    assert_same_scores(tabular, expected, TABLE_ROUTES, columns, {"features": features})


@pytest.fixture(scope="module")
def visual():
    zoo = Zoo(load_manifest(STARTER / "zoo/zoo.yaml"), DriftSettings(), ComputeSettings())
    return Scorers(zoo, Metric.WASSERSTEIN, NoBaselines()).get("day")


@settings(max_examples=3)
@given(st.integers(0, 1 << 32), st.integers(2, 8))
def test_images(visual, seed, count):
    pixels = np.random.default_rng(seed).integers(0, 256, (count, 1, 28, 28), np.uint8)
    assert_same_scores(visual, Batch(pixels), IMAGE_ROUTES, pixels, {"bit_depth": 12})
