"""Label Studio's tasks and labelling interface, and the annotations that it exports as JSON."""

import json
import re
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

from monitor.domain.time import format_time
from monitor.examples.display import Shown
from monitor.examples.survey import Surveyed

_CONTROL = "label"
_TAGS = {"image": "Image", "text": "Text", "row": "Table"}


def task(id: str, sample: Surveyed, shown: Shown, classes: Sequence[str]) -> dict[str, Any]:
    """Pictures are data URLs, so the file needs no storage beside it."""
    inputs, where = _inputs(shown), sample.where
    about = {"segment": where.segment, "time": format_time(where.time), "record": where.record}
    found: dict[str, Any] = {"data": {**inputs, "sample": id, **about}}
    if sample.prediction is not None and sample.prediction < len(classes):
        result = {
            "from_name": _CONTROL,
            "to_name": next(iter(inputs)),
            "type": "choices",
            "value": {"choices": [_choice(sample.prediction, classes)]},
        }
        prediction = {"model_version": where.model, "score": sample.confidence, "result": [result]}
        found["predictions"] = [prediction]
    return found


def interface(shown: Shown, classes: Sequence[str]) -> str:
    """The project's labelling interface. Without classes, it is for the user to add a control."""
    view, inputs = ElementTree.Element("View"), _inputs(shown)
    for name in inputs:
        ElementTree.SubElement(view, _TAGS[name], name=name, value=f"${name}")
    if classes:
        target = next(iter(inputs))
        choices = ElementTree.SubElement(view, "Choices", name=_CONTROL, toName=target)
        for index in range(len(classes)):
            ElementTree.SubElement(choices, "Choice", value=_choice(index, classes))
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode") + "\n"


def annotations(data: bytes) -> dict[str, list[int]] | None:
    """Each annotated task's last choice. None unless this is a JSON export of such tasks."""
    if not re.match(rb"(\xef\xbb\xbf)?\s*\[", data):
        return None
    try:
        found = {each["data"]["sample"]: _chosen(each) for each in json.loads(data)}
        return {str(id): [int(chosen[-1].split()[0])] for id, chosen in found.items() if chosen}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def _chosen(task: Any) -> list[str]:
    return [
        choice
        for annotation in task.get("annotations", ())
        if not annotation.get("was_cancelled")
        for result in annotation["result"]
        if result.get("from_name") == _CONTROL
        for choice in result["value"]["choices"]
    ]


def _inputs(shown: Shown) -> dict[str, Any]:
    parts = {"image": shown.image, "text": shown.text, "row": shown.fields or None}
    return {name: value for name, value in parts.items() if value is not None}


def _choice(index: int, classes: Sequence[str]) -> str:
    """The index leads, since names may repeat. A dollar sign would name a field of the task."""
    name = "".join(each if each.isprintable() else " " for each in classes[index])
    return str(index) if name == str(index) else f"{index} {name.replace('$', '＄')}".strip()
