"""Strings go through the tokenizer that the manifest names."""

import numpy as np
import pytest
import torch
from transformers import AutoTokenizer, BertTokenizer

from monitor.domain.errors import BadRecord, ModelError
from monitor.domain.records import Batch, as_text
from tests.models.inputs.rig import assert_same, load

WORDS = ["the", "film", "was", "good", "bad", "very", "long", "and", "not", "at", "all"]
TEXTS = ["the film was good", "bad", "", "very " * 40 + "long", "not at all good ☃"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizer")
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    BertTokenizer({word: at for at, word in enumerate(vocabulary)}).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return load("bert", preprocess={"tokenizer": str(folder)})


def test_strings_give_what_the_tokenizer_and_network_give(model, folder):
    encoded = AutoTokenizer.from_pretrained(folder)(TEXTS, padding=True, return_tensors="np")
    logits = model.module(**{name: torch.from_numpy(x) for name, x in encoded.items()}).logits
    seen = model.measure([Batch(as_text(TEXTS))])
    np.testing.assert_allclose(seen.log_probs, logits.log_softmax(1), atol=1e-6)
    assert_same(seen, model.measure([Batch(dict(encoded))]))
    assert_same(seen, model.measure([Batch({"review": as_text([text])}) for text in TEXTS]))


def test_a_pair_of_texts_is_one_sample(model, folder):
    encoded = AutoTokenizer.from_pretrained(folder)(["the film"], ["good"], return_tensors="np")
    pair = {"text_pair": as_text(["good"]), "text": as_text(["the film"])}
    assert_same(model.measure([Batch(pair)]), model.measure([Batch(dict(encoded))]))


def test_a_long_text_is_cut_to_what_the_network_or_the_manifest_takes(model, folder):
    long = [Batch(as_text(["very " * 1_000_000 + "\ud83d"]))]
    assert set(model.measure(long).count[0]) == {64}
    short = load("bert", preprocess={"tokenizer": str(folder / "tokenizer.json"), "max_tokens": 9})
    assert set(short.measure(long).count[0]) == {9}


def test_a_network_without_a_mask_never_sees_padding(folder):
    model = load("TextCnn", preprocess={"tokenizer": str(folder)})
    texts = [text for text in TEXTS if text]
    alone = [model.measure([Batch(as_text([text]))]).mean[0] for text in texts]
    np.testing.assert_allclose(model.measure([Batch(as_text(texts))]).mean, alone, atol=1e-5)


def test_a_missing_tokenizer_is_named(tmp_path):
    with pytest.raises(BadRecord, match=r"preprocess\.tokenizer"):
        load("bert").measure([Batch(as_text(TEXTS))])
    with pytest.raises(ModelError, match=r"preprocess\.tokenizer"):
        load("bert", preprocess={"tokenizer": str(tmp_path)})
