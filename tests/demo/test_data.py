import gzip

import numpy as np
import pytest

from monitor.demo import cameras, data, sampling
from monitor.demo.cameras import Cameras


def test_the_shipped_images_stay_under_three_megabytes():
    assert sum(file.stat().st_size for file in data.FOLDER.iterdir()) < 3_000_000


def test_the_splits_share_no_image():
    splits = [data.train(), data.reference(), data.held_out()]
    distinct = {image.tobytes() for split in splits for image in split.inputs}

    assert [len(split) for split in splits] == [4000, 1200, 1200]
    assert len(distinct) == 6400


def test_drawing_takes_the_first_images_of_each_class(tmp_path):
    labels = np.arange(50, dtype=np.uint8) % 10
    pixels = np.arange(50, dtype=np.uint8).repeat(28 * 28)
    (tmp_path / "t-images-idx3-ubyte.gz").write_bytes(gzip.compress(bytes(16) + pixels.tobytes()))
    (tmp_path / "t-labels-idx1-ubyte.gz").write_bytes(gzip.compress(bytes(8) + labels.tobytes()))

    drawn = sampling.draw(tmp_path, "t", per_class=2)

    assert sorted(drawn.inputs[:, 0, 0, 0]) == list(range(20))
    assert (drawn.labels == drawn.inputs[:, 0, 0, 0] % 10).all()


@pytest.mark.parametrize("shift", data.SHIFTS)
def test_a_shift_is_seeded_and_only_clean_changes_nothing(shift):
    images = data.held_out()[:8]
    shifted = images.shifted(shift, seed=3)

    assert shifted.inputs.dtype == np.uint8
    assert np.array_equal(shifted.inputs, images.shifted(shift, seed=3).inputs)
    assert np.array_equal(shifted.inputs, images.inputs) == (shift == "clean")


def test_cameras_keep_only_their_newest_files(tmp_path, monkeypatch):
    monkeypatch.setattr(cameras, "_KEPT_FILES", 3)
    sending = Cameras(tmp_path, names=("a", "b"))
    for camera in "ababa":
        sending.send(camera, "clean")

    kept = sorted(str(file.relative_to(tmp_path)) for file in tmp_path.glob("*/*"))
    assert kept == ["a/00000002.npz", "a/00000004.npz", "b/00000003.npz"]
