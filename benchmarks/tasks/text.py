"""Sentiment models on the sentences that Hutto and Gilbert had rated, from four kinds of source."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from numpy.random import Generator
from torch import Tensor, nn

from benchmarks.common.images import CACHE, Images
from benchmarks.tasks.task import Role, Shift, Task
from monitor.domain.records import as_text

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SOURCES = {
    "products": "amazonReviewSnippets",
    "films": "movieReviewSnippets",
    "editorials": "nytEditorialSnippets",
    "tweets": "tweets",
}
TOKENS = 32
WINDOW = 128
_NEUTRAL = 0.5  # ratings run from -4 to 4

Edit = Callable[[str, Generator], str]
EDITS: dict[Role, dict[str, Edit]] = {
    "choose": {
        "typos": lambda text, rng: "".join(c for c in text if rng.random() > 0.12),
        "gaps": lambda text, rng: " ".join(w for w in text.split() if rng.random() > 0.5),
    },
    "report": {
        "shuffled": lambda text, rng: " ".join(rng.permutation(text.split())),
        "cut-short": lambda text, rng: " ".join(text.split()[:5]),
        "digits": lambda text, rng: text.translate(str.maketrans("eo", "30")),
    },
}


class Sentiment(nn.Module):
    """A linear head on MiniLM's mean token."""

    def __init__(self) -> None:
        from transformers import AutoModel

        super().__init__()
        self.encoder = AutoModel.from_pretrained(MINILM)
        self.head = nn.Linear(self.encoder.config.hidden_size, 2)

    def embed(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        tokens, real = self.encoder(input_ids, attention_mask)[0], attention_mask[..., None]
        return (tokens * real).sum(dim=1) / real.sum(dim=1)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return self.head(self.embed(input_ids, attention_mask))


def load(data: Path, source: str) -> Images:
    """Sentences that are not neutral, shuffled. The label is 1 for a positive one."""
    path = data / "vader" / f"{SOURCES[source]}_GroundTruth.txt"
    rows = [line.split("\t", 2) for line in path.read_text(errors="replace").split("\n") if line]
    ratings = np.array([float(row[1]) for row in rows])
    rated = Images(as_text([row[2] for row in rows]), (ratings > 0).astype(np.int64))
    return rated[np.random.default_rng(0).permutation(np.flatnonzero(abs(ratings) > _NEUTRAL))]


def tasks(data: Path, role: Role) -> Iterator[Task]:
    if role == "choose":
        name, own, others = "minilm", load(data, "films"), ("tweets", "products")
        entry = {"factory": f"{__name__}:Sentiment", "weights": str(_fitted(own[-800:]))}
    else:
        name, own, others = "distilbert", load(data, "products"), ("editorials", "tweets")
        entry = {
            "factory": "transformers:AutoModelForSequenceClassification.from_pretrained",
            "args": {"pretrained_model_name_or_path": DISTILBERT},
        }
    tokenizer = MINILM if role == "choose" else DISTILBERT
    entry["preprocess"] = {"tokenizer": tokenizer, "max_tokens": TOKENS}
    reference, pool = own[:500], own[500:2_000]
    shifts = {"clean": Shift(pool), **{each: Shift(load(data, each)) for each in others}}
    shifts |= {kind: Shift(pool, partial(_edited, edit)) for kind, edit in EDITS[role].items()}
    yield Task("text", name, entry, reference, shifts, WINDOW)


def _edited(edit: Edit, texts: np.ndarray, rng: Generator) -> np.ndarray:
    return as_text([edit(text, rng) for text in texts])


def _fitted(train: Images) -> Path:
    from sklearn.linear_model import LogisticRegression
    from transformers import AutoTokenizer

    path = CACHE / "text" / "minilm.safetensors"
    if not path.exists():
        network, tokenizer = Sentiment().eval(), AutoTokenizer.from_pretrained(MINILM)
        tokens = tokenizer(list(train.inputs), padding=True, truncation=True, max_length=TOKENS)
        with torch.no_grad():
            features = network.embed(*map(torch.tensor, (tokens.input_ids, tokens.attention_mask)))
            fit = LogisticRegression(C=0.3, max_iter=500).fit(features.numpy(), train.labels)
            network.head.weight.copy_(torch.tensor(np.r_[0 * fit.coef_, fit.coef_]))
            network.head.bias.copy_(torch.tensor(np.r_[0, fit.intercept_]))
        path.parent.mkdir(parents=True, exist_ok=True)
        safetensors.torch.save_file(network.state_dict(), path)
    return path
