"""Strings to token ids, by the tokenizer that the manifest names."""

import threading
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.domain.errors import BadRecord, Cause
from monitor.domain.records import TEXT_PAIR, Batch, is_text
from monitor.models.factories import explained

_UNSTATED_MAX_TOKENS = 512
_NO_LIMIT = 1 << 20  # a tokenizer without a limit reports a huge one
_LONGEST_TOKEN = 100  # characters: WordPiece gives up on longer words


class Tokenizer:
    """Safe to use from several threads."""

    def __init__(self, name: str, folder: Path, stated: int | None, network: int | None) -> None:
        """Text is cut to the `stated` number of tokens, or else to what the model takes."""
        local = folder / name
        with explained(f"preprocess.tokenizer: {name}"):
            self._tokenizer = _load(local if local.exists() else name)
        limits = [n for n in (self._tokenizer.model_max_length, network) if n and 0 < n < _NO_LIMIT]
        self._max_tokens = stated or min(limits, default=_UNSTATED_MAX_TOKENS)
        self.pad_id: int | None = self._tokenizer.pad_token_id
        self.unknown_id: int | None = self._tokenizer.unk_token_id
        self._lock = threading.Lock()  # each call sets the truncation of the shared Rust object

    def __call__(self, texts: Mapping[str, str]) -> dict[str, NDArray[np.int64]]:
        """The inputs of one sample, each `(1, tokens)`. Raises `BadRecord`."""
        if len(texts) > 1 and texts.keys() != set(TEXT_PAIR):
            problem = f"a sample has the texts {', '.join(texts)}"
            raise BadRecord(Cause.WRONG_SHAPE, f"{problem}; name one, or a pair, in records.input")
        parts = [self._readable(texts[name]) for name in sorted(texts)]
        with self._lock:
            encoded: Mapping[str, list[int]] = self._tokenizer(
                *parts, truncation=True, max_length=self._max_tokens, return_attention_mask=True
            )
        if not encoded["input_ids"]:  # an empty string, where no special tokens are added
            encoded = {"input_ids": [self.pad_id or 0], "attention_mask": [1]}
        return {name: np.array([values], dtype=np.int64) for name, values in encoded.items()}

    def _readable(self, text: str) -> str:
        """A tokenizer reads all of a string before it truncates, and fails on half a character."""
        most = _LONGEST_TOKEN * self._max_tokens
        text = text[-most:] if self._tokenizer.truncation_side == "left" else text[:most]
        return text.encode(errors="replace").decode()


def by_length(batches: Sequence[Batch]) -> tuple[list[int], list[Sequence[Batch]]]:
    """Group texts of like length, so that little of a pass is padding.

    Also returns the samples' new order, which is empty unless they are all text.
    """
    if not all(any(map(is_text, batch.named.values())) for batch in batches):
        return [], [batches]
    singles = [batch[row : row + 1] for batch in batches for row in range(len(batch))]
    sizes = [(single.nbytes + 32).bit_length() for single in singles]  # short texts go together
    order = sorted(range(len(singles)), key=sizes.__getitem__)
    groups = groupby(order, key=sizes.__getitem__)
    return order, [[singles[row] for row in rows] for _, rows in groups]


def _load(source: Path | str) -> Any:
    from transformers import AutoTokenizer, PreTrainedTokenizerFast

    if isinstance(source, Path) and source.is_file():
        return PreTrainedTokenizerFast(tokenizer_file=str(source))
    return AutoTokenizer.from_pretrained(str(source), trust_remote_code=False)
