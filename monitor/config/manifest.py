"""The zoo manifest: which models there are, and how each is built and fed."""

import glob
import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from monitor.config.base import ConfigPath, Fraction, Name, Settings, folder_of
from monitor.config.loading import load_settings
from monitor.domain.derived import DerivedModel
from monitor.domain.records import Subfolders, TensorLayout

MAX_MODELS = 1000
_EAGER_KEYS = ("factory", "args", "weights", "weights_key", "adapter")
MIN_SCORE = 0.5  # of an object that counts: it is more likely there than not
_TEXT_KEYS = ("tokenizer", "max_tokens", "pad_id")


def _callable_name(name: str) -> str:
    if not re.fullmatch(r"[\w-]+(\.[\w-]+)*:\w+(\.\w+)*", name) or ".py:" in name:
        raise ValueError("write it as module:function, like nets:build for build() in nets.py")
    return name


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _square(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value, value]


CallableName = Annotated[str, AfterValidator(_callable_name)]
Side = Annotated[int, Field(ge=1, le=8192)]
Size = Annotated[tuple[Side, Side], BeforeValidator(_square)]  # height, width


class Preprocess(Settings):
    """How images become model inputs: by these steps, or by one of the three processors.

    Text goes through `tokenizer`.
    """

    resize: Side | tuple[Side, Side] | None = None  # the shorter side, or height and width
    crop: Size | None = None
    letterbox: Size | None = None
    fill: Annotated[int, Field(ge=0, le=255)] = 114
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"] = "bilinear"
    channel_order: Literal["rgb", "bgr"] = "rgb"
    mean: Annotated[tuple[float, ...], BeforeValidator(_listed), Field(min_length=1)] = (0.0,)
    std: Annotated[tuple[PositiveFloat, ...], BeforeValidator(_listed), Field(min_length=1)] = (
        1.0,
    )

    timm: str | None = None
    huggingface: str | None = None
    callable: CallableName | None = None

    tokenizer: str | None = None
    max_tokens: PositiveInt | None = None
    pad_id: NonNegativeInt | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = sorted(key for key, value in self if value != Preprocess.model_fields[key].default)
        for processor in {"timm", "huggingface", "callable"}.intersection(given):
            if others := [key for key in given if key not in (processor, *_TEXT_KEYS)]:
                raise ValueError(f"{processor} does all the steps; remove {', '.join(others)}")
        if self.max_tokens and not self.tokenizer:
            raise ValueError(".max_tokens: applies to text; name a tokenizer too")
        if self.letterbox and (self.resize or self.crop):
            raise ValueError(".letterbox: sets the size itself; remove resize and crop")
        if max(self.mean) > 2:
            raise ValueError(".mean: applies to pixels scaled to [0, 1]; divide by 255, std too")
        if len({len(self.mean), len(self.std)} - {1}) > 1:
            raise ValueError(".std: give as many values as mean has, one per channel")
        return self


class Serving(Settings):
    """What a serving target knows this model by."""

    uri: str | None = None
    version: str | None = None
    name: str | None = None


class ModelEntry(Settings):
    factory: CallableName = ""  # it or `exported` is required, and may come from `defaults`
    exported: ConfigPath | None = None  # in a whole entry, `weights` names this file too
    args: dict[str, Any] = {}
    weights: ConfigPath | None = None
    weights_key: str | None = None
    accuracy: Fraction | None = None
    frozen: bool = False
    preprocess: Preprocess = Preprocess()
    layout: TensorLayout = "NCHW"
    input_shape: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] | None = None
    outputs: Literal["logits", "probabilities", "mean_variance", "detections", "none"] = "logits"
    min_score: Fraction = MIN_SCORE
    adapter: CallableName | None = None
    classes: PositiveInt | tuple[str, ...] | None = None
    reference: Annotated[tuple[ConfigPath, ...], BeforeValidator(_listed)] = ()
    subfolders: Subfolders | None = None  # of the reference; None goes by their names
    serving: Serving | None = None

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        eager = [
            key for key in _EAGER_KEYS if getattr(self, key) not in (None, "", {}, self.exported)
        ]
        if self.exported and eager:
            raise ValueError(f".{eager[0]}: an exported file holds the whole network; remove it")
        if not self.exported and self.weights and self.weights.suffix in (".onnx", ".pt2"):
            raise ValueError(".weights: this is an exported model; name it as `exported` instead")
        return self

    def at(self, path: Path) -> "ModelEntry":
        """The entry of a model derived from this one, whose whole checkpoint is there."""
        exported = path if self.exported else None
        return self.model_copy(update={"weights": path, "weights_key": None, "exported": exported})

    @property
    def checkpoint_suffix(self) -> str:
        """That of the models derived from this one."""
        return ".onnx" if self.exported else ".safetensors"

    @property
    def class_count(self) -> int | None:
        return len(self.classes) if isinstance(self.classes, tuple) else self.classes


class Manifest(Settings):
    """`models` holds whole entries: defaults are filled in and globs are expanded."""

    defaults: ModelEntry = ModelEntry()
    models: Annotated[dict[Name, ModelEntry], Field(min_length=1)]
    _folder: Path = PrivateAttr(Path())

    @property
    def folder(self) -> Path:
        """Where the code beside the manifest is."""
        return self._folder

    @field_validator("models")
    @classmethod
    def _complete(
        cls, models: dict[str, ModelEntry], info: ValidationInfo
    ) -> dict[str, ModelEntry]:
        if "defaults" not in info.data:  # it has errors of its own
            return models
        whole: dict[str, ModelEntry] = {}
        for key, written in models.items():
            entry = _with_defaults(written, info.data["defaults"])
            if not entry.factory and not entry.exported:
                fix = "add it, like nets:build, or name an ONNX or .pt2 file as `exported`"
                raise ValueError(f".{key}.factory: required; {fix}")
            for name, each in _expand(key, entry, folder_of(info).absolute()):
                if name in whole:
                    raise ValueError(f".{key}: two models would be named {name}; rename one")
                whole[name] = each
        if len(whole) > MAX_MODELS:
            raise ValueError(f"{len(whole):,} models are too many; keep at most {MAX_MODELS:,}")
        return whole

    @model_validator(mode="after")
    def _locate(self, info: ValidationInfo) -> Self:
        if info.context:
            self._folder = folder_of(info).absolute()
        return self


class DerivedEntries(Mapping[str, ModelEntry]):
    """A manifest's entries, and those of the models derived from them."""

    @abstractmethod
    def derived(self, name: str) -> DerivedModel | None: ...

    @abstractmethod
    def changes(self, name: str) -> bytes | None:
        """The tensors in which a derived model differs from its parent."""


def load_manifest(path: Path) -> Manifest:
    """Raises `ConfigError`. Weights are not opened until their model is loaded."""
    return load_settings(path, Manifest)


def _with_defaults(entry: ModelEntry, defaults: ModelEntry) -> ModelEntry:
    own = {key: getattr(entry, key) for key in entry.model_fields_set}
    if own.get("factory", defaults.factory) == defaults.factory or not defaults.factory:
        own["args"] = defaults.args | entry.args
    else:  # another factory takes other arguments
        own["args"] = entry.args
    # One zoo may hold both kinds of model, so an entry takes no defaults meant for the other kind.
    is_eager = any(getattr(entry, key) for key in _EAGER_KEYS) and not entry.exported
    own["exported"] = None if is_eager else entry.exported or defaults.exported
    if own["exported"]:
        own |= {key: getattr(entry, key) for key in _EAGER_KEYS} | {"weights": own["exported"]}
    return defaults.model_copy(update=own)


def _expand(key: str, entry: ModelEntry, folder: Path) -> Iterator[tuple[str, ModelEntry]]:
    """Yield an entry per file that a glob matches, named `<key>-<path from the wildcard on>`."""
    path = entry.weights
    # The manifest's own folder is never a pattern, whatever its name.
    wild = [
        each
        for each in ([path, *path.parents] if path else [])
        if glob.has_magic(each.name) and not folder.is_relative_to(each)
    ]
    if path is None or not wild or path.exists():
        yield key, entry
        return
    root = wild[-1].parent
    files = [file for file in root.glob(str(path.relative_to(root))) if file.is_file()]
    if not files:
        raise ValueError(
            f".{key}.{'exported' if entry.exported else 'weights'}: no file matches {path}"
        )
    for file in sorted(files, key=_natural_order):
        name = "-".join((key, *file.relative_to(root).with_suffix("").parts))
        yield name, entry.model_copy(update={"weights": file, "exported": entry.exported and file})


def _natural_order(path: Path) -> str:
    """Puts epoch-9 before epoch-10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(path))
