"""The name that a node's module had before export, as far as the exporter left a trace of it."""

import re

from onnx import NodeProto

from monitor.models.version import plain_name

_SCOPES = "pkg.torch.onnx.name_scopes"
_LONGEST = 180  # a probe's record takes names of 200 characters


def module_name(node: NodeProto) -> str:
    name = _by_scopes(node) or _by_parameter(node) or _by_path(node.name)
    return plain_name(name or node.name or node.output[0])[-_LONGEST:]


def _by_scopes(node: NodeProto) -> str:
    """torch lists the enclosing modules, then the operator: `['', 'layer1', 'layer1.0', 'add']`."""
    scopes = next((each.value for each in node.metadata_props if each.key == _SCOPES), "")
    return "".join(re.findall(r"'([^']*)'", scopes)[-2:-1])


def _by_parameter(node: NodeProto) -> str:
    found = (re.fullmatch(r"(.+)\.(running_mean|weight)", name) for name in node.input[1:])
    return next((each[1] for each in found if each), "")


def _by_path(path: str) -> str:
    """torch's older exporter names a node after its modules, and repeats a container's name.

    >>> _by_path("/layer2/layer2.0/downsample/downsample.0/Conv")
    'layer2.0.downsample.0'
    """
    steps = path.split("/")[1:-1] if path.startswith("/") else []
    pairs = zip(steps, [*steps[1:], ""], strict=False)
    return ".".join(step for step, following in pairs if not following.startswith(f"{step}."))
