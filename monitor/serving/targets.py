"""From a stream's `target` settings to its serving target."""

from collections.abc import Mapping

from monitor.config.manifest import ModelEntry
from monitor.config.stream.targets import TargetSettings
from monitor.serving.base import BaseTarget
from monitor.serving.command import CommandTarget
from monitor.serving.hook import HookTarget
from monitor.serving.kserve import KServeTarget
from monitor.serving.mlflow import MlflowTarget
from monitor.serving.triton import TritonTarget


def open_target(settings: TargetSettings, entries: Mapping[str, ModelEntry]) -> BaseTarget:
    """Makes no connection. Raises `ConfigError` if the settings cannot work here."""
    match settings.type:
        case "http":
            return HookTarget(settings, entries)
        case "command":
            return CommandTarget(settings, entries)
        case "triton":
            return TritonTarget(settings, entries)
        case "kserve":
            return KServeTarget(settings, entries)
        case "mlflow":
            return MlflowTarget(settings, entries)
