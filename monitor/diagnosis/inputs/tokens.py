"""The properties of texts, as the model's tokens."""

import math
from collections.abc import Sequence

import numpy as np

from monitor.diagnosis.changes import Change, Property, Trend
from monitor.diagnosis.norms import Gaps
from monitor.domain.moments import Floats, Integers

NAMES = ("length", "unknown")
SUBJECT = "texts are "


def learn_vocabulary(texts: Sequence[Integers]) -> tuple[Integers, Floats]:
    """The tokens that occur, and each text's properties as if it had not been among them."""
    tokens, counts = np.unique(np.concatenate([*map(np.unique, texts)]), return_counts=True)
    is_real = tokens >= 0
    return tokens[is_real], token_properties(texts, tokens[is_real & (counts > 1)])


def token_properties(texts: Sequence[Integers], vocabulary: Integers) -> Floats:
    """A tokenizer's own token for what it cannot read is given as a negative one."""
    lengths = np.array([len(text) for text in texts])
    strange = ~np.isin(np.concatenate(texts), vocabulary)
    unknown = np.bincount(np.repeat(np.arange(len(texts)), lengths), strange, len(texts))
    return np.column_stack([np.log(np.maximum(lengths, 1)), unknown / np.maximum(lengths, 1)])


def token_changes(gaps: Gaps) -> list[Change]:
    changes = []
    if gaps.beyond("unknown") > 0.03:
        before, after = gaps.usual("unknown"), gaps.seen("unknown")
        text = f"{after:.0%} of tokens are unknown, or new since calibration (usually {before:.0%})"
        changes.append(Change(Property.UNKNOWN_TOKENS, Trend.UP, text, before, after))
    if abs(gap := gaps.beyond("length")) > 0.2:
        before, after = math.exp(gaps.usual("length")), math.exp(gaps.seen("length"))
        words = f"{'much ' * (abs(gap) > 0.7)}{'longer' if gap > 0 else 'shorter'}"
        text = f"{SUBJECT}{words} (typically {before:.0f} tokens, now {after:.0f})"
        # Unknown words are cut into many tokens, so they explain some growth.
        place = 0 if gap < 0 or gap > 1.2 else len(changes)
        changes.insert(place, Change(Property.LENGTH, Trend.of(gap), text, before, after))
    return changes
