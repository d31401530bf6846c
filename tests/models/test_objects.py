"""The output signals of detectors and segmenters."""

import numpy as np
import pytest
import torch
from torch import nn

from monitor.baseline.baseline import Baseline
from monitor.baseline.calibration import Calibration
from monitor.domain.errors import ModelError
from monitor.domain.records import Batch
from monitor.domain.signals import CLASS_AMOUNTS, Metric
from monitor.models.outputs.objects import detection_values, read_boxes, read_detections
from monitor.models.outputs.reading import read_outputs
from monitor.scoring.scorer import plain_scores
from tests.models.nets import settled
from tests.models.rig import load, noise

HERE = "tests.models.test_objects"


class Peaks(nn.Module):
    """Finds an object in each channel, whose score is the channel's first value."""

    def __init__(self):
        super().__init__()
        self.norm = settled(nn.BatchNorm2d(3))

    def forward(self, x):
        self.norm(x)
        return [{"scores": frame[:, 0, 0], "labels": torch.arange(3)} for frame in x]


def frames(*scores, count=64):
    x = noise(count, 3, 4, 4)
    x[:, :, 0, 0] = scores + 0.01 * noise(count, 3)
    return [Batch(x)]


def test_a_detectors_signals_are_judged_against_its_stored_baseline():
    model, calibration = load(f"{HERE}:Peaks"), Calibration(Metric.WASSERSTEIN)
    calibration.add(model.measure(frames(0.9, 0.7, 0.1, count=256)))
    baseline = Baseline.from_bytes(calibration.finish().to_bytes())

    def signals(*scores):
        tally = baseline.prepare(model.measure(frames(*scores))).tally()
        return {**plain_scores(tally, Metric.WASSERSTEIN).signals, **baseline.assess(tally)}

    usual, swapped, blind = signals(0.9, 0.7, 0.1), signals(0.6, 0.1, 0.6), signals(0.1, 0.1, 0.1)
    assert (usual["objects"], usual["class_mix_change"]) == (2, 0)
    assert (swapped["objects"], swapped["class_mix_change"]) == (2, 0.5)
    assert [usual["object_score"], swapped["object_score"]] == pytest.approx([0.8, 0.6], abs=0.01)
    assert min(usual["objects_p_value"], usual["object_score_p_value"]) > 0.05
    assert max(blind["objects_p_value"], swapped["object_score_p_value"]) < 1e-4
    assert (blind["objects"], blind.get("object_score"), blind["class_mix_change"]) == (
        0,
        None,
        None,
    )


def test_min_score_decides_what_counts_and_so_which_baseline_holds():
    model = load(f"{HERE}:Peaks", min_score=0.8)
    assert set(model.measure(frames(0.9, 0.7, 0.1)).values["objects"]) == {1}
    assert model.fingerprint != load(f"{HERE}:Peaks").fingerprint


def from_torchvision(factory, **args):
    """A network of random weights, what the monitor reads of it, and its own outputs."""
    args |= {"weights_backbone": None, "num_classes": 3}
    model = load(f"torchvision.models.{factory}", args=args, min_score=0.3, classes=3)
    inputs = noise(2, 3, 32, 48)
    values = model.measure([Batch(inputs)]).values
    with torch.no_grad():
        return values, model.module(torch.from_numpy(inputs))


def test_torchvisions_detector_needs_no_adapter():
    sizes = {"min_size": 64, "max_size": 96, "rpn_post_nms_top_n_test": 8, "rpn_score_thresh": 0}
    values, found = from_torchvision("detection:fasterrcnn_mobilenet_v3_large_320_fpn", **sizes)
    kept = [{key: each[key][each["scores"] >= 0.3] for key in each} for each in found]
    assert values["objects"].tolist() == [len(each["scores"]) for each in kept]
    assert values["objects"].all()
    np.testing.assert_allclose(values["object_score"], [x["scores"].mean() for x in kept], 1e-4)
    amounts = [np.bincount(each["labels"], minlength=4) for each in kept]
    np.testing.assert_array_equal(values[CLASS_AMOUNTS], amounts)


def test_torchvisions_segmenter_is_read_from_its_main_head():
    values, heads = from_torchvision("segmentation:deeplabv3_mobilenet_v3_large", aux_loss=True)
    best, labels = heads["out"].softmax(1).max(1)
    shares = nn.functional.one_hot(labels, 3).float().mean((1, 2))
    np.testing.assert_allclose(values[CLASS_AMOUNTS], shares, atol=0.01)
    assert best.min() >= 0.3
    assert (values["objects"] > 0).tolist() == labels.flatten(1).any(1).tolist()


def test_queries_are_read_as_hugging_faces_processor_reads_them():
    from transformers import DetrImageProcessor
    from transformers.models.detr.modeling_detr import DetrObjectDetectionOutput

    logits = 3 * torch.from_numpy(noise(4, 20, 6))
    output = DetrObjectDetectionOutput(logits=logits, pred_boxes=torch.rand(4, 20, 4))
    expected = DetrImageProcessor().post_process_object_detection(output, threshold=0.5)
    values = detection_values(read_detections(output, 4, classes=5), 0.5, None)
    np.testing.assert_allclose(values["object_score"], [x["scores"].mean() for x in expected], 1e-5)
    amounts = [np.bincount(each["labels"], minlength=5) for each in expected]
    np.testing.assert_array_equal(values[CLASS_AMOUNTS], amounts)
    without_background = detection_values(read_detections(output, 4, classes=6), 0.5, None)
    assert without_background["objects"].tolist() == (logits.amax(2) > 0).sum(1).tolist()


def test_tables_of_boxes_are_read_on_the_manifests_word():
    tables = [torch.tensor([[0, 0, 5, 5, 0.75, 2], [0, 0, 5, 5, 0.25, 1]]), torch.zeros(0, 6)]
    assert read_detections(tables, 2, None) is None
    values = detection_values(read_boxes(tables, 2), 0.5, 3)
    assert values[CLASS_AMOUNTS].tolist() == [[0, 0, 1, 0], [0, 0, 0, 0]]
    with pytest.raises(ModelError, match=r"says `outputs: detections`, but .* shape \(2, 4\)"):
        load(outputs="detections").measure([Batch(noise(2, 3, 8, 8))])


def test_a_segmenters_objects_are_its_regions_and_its_mix_that_of_its_pixels():
    labels = torch.zeros(3, 10, 10, dtype=torch.long)
    labels[0, :2, :2] = labels[0, 5:7, 5:8] = 1
    labels[0, 2:4, :5] = 2
    probs = 0.1 + 0.7 * nn.functional.one_hot(labels, 3).movedim(3, 1)
    probs[2, 0, 0, 0] = torch.nan
    values = read_outputs({"out": probs.log()}, "logits", "net", 3).values
    np.testing.assert_allclose(values["objects"], [3, 0, np.nan])
    np.testing.assert_allclose(values["object_score"], [0.8, np.nan, np.nan], 1e-6)
    np.testing.assert_allclose(values[CLASS_AMOUNTS][:2], [[0.8, 0.1, 0.1], [1, 0, 0]])
