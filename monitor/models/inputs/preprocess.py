"""Images to model inputs, by the manifest's steps or by the model's own processor."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from monitor.config.manifest import Preprocess
from monitor.config.stream.records import MAX_IMAGE_SIDE
from monitor.domain.errors import BadRecord, Cause
from monitor.models.factories import explained, resolve

MAX_SAMPLE_VALUES = 1 << 25  # a 4K frame fits

MAX_ASPECT = 50
"""A longer image is cut to its middle first, or resizing its shorter side could fill memory."""

Pixels = NDArray[np.uint8]
Inputs = NDArray[np.float32]
Processor = Callable[[Image.Image], Any]


class Preprocessor:
    """Takes `uint8` arrays, `(samples, channels, ...)`, and gives the model's float inputs."""

    def __init__(self, settings: Preprocess, channels: int | None, folder: Path) -> None:
        """`channels` is how many the model seems to take, if that can be told."""
        self._settings = settings
        self._processor = _processor(settings, folder)
        stated = max(len(settings.mean), len(settings.std))
        self.channels = stated if stated > 1 else channels
        self._mean = np.array(settings.mean, dtype=np.float32)
        self._std = np.array(settings.std, dtype=np.float32)

    @property
    def fixes_size(self) -> bool:
        """Whether every image is known to come out the same size."""
        settings = self._settings
        squashes = isinstance(settings.resize, tuple)
        return bool(squashes or settings.crop or settings.letterbox or settings.timm)

    def __call__(self, pixels: Pixels) -> Inputs:
        """Raises `BadRecord`."""
        if pixels.ndim != 4:
            return self._normalise(pixels)
        if (side := max(pixels.shape[2:])) > MAX_IMAGE_SIDE:
            raise BadRecord(
                Cause.OVERSIZED, f"a side of {side:,} is over {MAX_IMAGE_SIDE:,} pixels"
            )
        if self._processor:
            return np.stack([self._process(self._processor, image) for image in pixels])
        settings = self._settings
        if settings.resize or settings.crop or settings.letterbox or self._recolours(pixels[0]):
            pixels = np.stack([self._reshape(image) for image in pixels])
        return self._normalise(pixels[:, ::-1] if settings.channel_order == "bgr" else pixels)

    def _recolours(self, image: Pixels) -> bool:
        return {len(image), self.channels} == {1, 3}

    def _to_pillow(self, image: Pixels) -> Image.Image:
        if len(image) not in (1, 3):
            raise _wrong_channels(image.shape, self.channels or 3)
        picture = Image.fromarray(image[0] if len(image) == 1 else image.transpose(1, 2, 0))
        if self._recolours(image):
            return picture.convert("L" if self.channels == 1 else "RGB")
        return picture

    def _process(self, processor: Processor, image: Pixels) -> Inputs:
        picture = _bound_aspect(self._to_pillow(image))
        with explained("preprocess failed"):
            try:
                inputs = np.asarray(processor(picture), dtype=np.float32)
            except (ValueError, RuntimeError, IndexError, AssertionError, ArithmeticError) as error:
                detail = f"preprocess refuses a {picture.width}×{picture.height} image: {error}"
                raise BadRecord(Cause.WRONG_SHAPE, detail) from None
        check_sample_size(inputs.shape)
        return inputs

    def _reshape(self, image: Pixels) -> Pixels:
        if len(image) in (1, 3):
            picture = np.asarray(_fit(self._to_pillow(image), self._settings))
            return picture[None] if picture.ndim == 2 else picture.transpose(2, 0, 1)
        if self.channels not in (None, len(image)):
            raise _wrong_channels(image.shape, self.channels)
        bands = (np.array(_fit(Image.fromarray(band), self._settings)) for band in image)
        first = next(bands)
        check_sample_size((len(image), *first.shape))
        return np.stack([first, *bands])

    def _normalise(self, pixels: Pixels) -> Inputs:
        stated = max(len(self._mean), len(self._std))
        if stated > 1 and pixels.shape[1:2] != (stated,):
            raise _wrong_channels(pixels.shape[1:], stated)
        check_sample_size(pixels.shape[1:])
        per_channel = (-1, *[1] * (pixels.ndim - 2))
        inputs = pixels.astype(np.float32)
        inputs /= 255
        inputs -= self._mean.reshape(per_channel)
        inputs /= self._std.reshape(per_channel)
        return inputs


def check_sample_size(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_SAMPLE_VALUES:
        detail = f"a sample of shape {list(shape)} has over {MAX_SAMPLE_VALUES:,} values; resize it"
        raise BadRecord(Cause.OVERSIZED, detail)


def _wrong_channels(shape: tuple[int, ...], channels: int | None) -> BadRecord:
    hint = "; if they come last, set layout: NHWC" if shape and shape[-1] in (1, 3) else ""
    detail = f"expected {channels} channels first, and a sample has shape {list(shape)}{hint}"
    return BadRecord(Cause.WRONG_SHAPE, detail)


def _fit(image: Image.Image, settings: Preprocess) -> Image.Image:
    """Resize and crop with torchvision's rounding, which most models were trained with."""
    method = Image.Resampling[settings.interpolation.upper()]
    if settings.letterbox:
        height, width = settings.letterbox
        scale = min(width / image.width, height / image.height)
        size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
        canvas = Image.new(image.mode, (width, height), (settings.fill,) * len(image.mode))
        canvas.paste(image.resize(size, method), ((width - size[0]) // 2, (height - size[1]) // 2))
        return canvas
    if isinstance(settings.resize, int):
        image = _bound_aspect(image)
        width, height = (settings.resize * side // min(image.size) for side in image.size)
        image = image.resize((width, height), method)
    elif settings.resize:
        image = image.resize(settings.resize[::-1], method)
    return _crop_centre(image, *settings.crop) if settings.crop else image


def _crop_centre(image: Image.Image, height: int, width: int) -> Image.Image:
    """A smaller image is padded with black."""
    left, top = (
        round(spare / 2) if spare >= 0 else -(-spare // 2)
        for spare in (image.width - width, image.height - height)
    )
    return image.crop((left, top, left + width, top + height))


def _bound_aspect(image: Image.Image) -> Image.Image:
    longest = MAX_ASPECT * min(image.size)
    if max(image.size) <= longest:
        return image
    return _crop_centre(image, min(image.height, longest), min(image.width, longest))


def _processor(settings: Preprocess, folder: Path) -> Processor | None:
    if settings.timm:
        with explained(f"preprocess.timm: {settings.timm}"):
            return _timm_processor(settings.timm)
    if settings.huggingface:
        local = folder / settings.huggingface
        with explained(f"preprocess.huggingface: {settings.huggingface}"):
            return _huggingface_processor(str(local) if local.exists() else settings.huggingface)
    return resolve(settings.callable, folder) if settings.callable else None


def _timm_processor(name: str) -> Processor:
    import timm

    if name.startswith(("hf-hub:", "hf_hub:")):
        config = timm.models.load_model_config_from_hf(name.partition(":")[2])[0]
    elif found := timm.models.get_pretrained_cfg(name.removeprefix("timm/")):
        config = found.to_dict()
    else:
        raise ValueError("timm has no such model; write it like resnet18.a1_in1k")
    transform = timm.data.create_transform(**timm.data.resolve_data_config(pretrained_cfg=config))
    mode = "L" if config["input_size"][0] == 1 else "RGB"
    return lambda image: transform(image.convert(mode))


def _huggingface_processor(name: str) -> Processor:
    from transformers import AutoImageProcessor

    processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    return lambda image: processor(image.convert("RGB"), return_tensors="pt")["pixel_values"][0]
