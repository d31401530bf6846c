"""Telling a server's response from a log's entry that holds the inputs beside the answers.

A response is skipped without a word, so every key of it must be known for what it is.
"""

import re
from collections.abc import Collection, Mapping
from typing import Any

from monitor.records.keys import column_key

REQUEST_KEYS = ("inputs", "instances")

_ANSWERS = frozenset({"outputs", "predictions"})
# What servers send beside their answers, whatever it holds.
_ABOUT_ANSWERS = re.compile(
    "outputs|predictions|rawoutputcontents|parameters|meta(data)?|headers|modelspec|usage|timings"
    "|explanations?|attributions|shap(values)?|(feature)?importances?|contributions"
    "|(class)?(probabilities|probs|names|labels)|scores|logits|confidences|classes|errors?|warnings"
)
# The last word of a key that says which call was answered, by what, when or how.
_ABOUT_CALL = re.compile(
    "u?u?id|name|version|revision|model|variant|type|object|endpoint|route|method|schema"
    "|service|server|host|hostname|pod|node|worker|device|namespace|env|environment|stage"
    "|segment|camera|site|tenant|region|source|stream|topic|partition|offset|logger|level|event"
    "|time|timestamp|ts|date|datetime|at|created|latency|duration|elapsed|took|[mun]?s|secs?|seconds"
    "|status|code|success|ok|cached|count|size|threshold|confidence|score|probability|class|label"
)
_LAST_WORD = re.compile(r"[A-Z]?[a-z]+$|[A-Z]+$")
_OUTCOME = re.compile(r"\b(ok|success\w*|succeeded|completed?|done|finished)\W*$", re.IGNORECASE)
_MAX_NAME = 200


def is_response(document: Mapping[str, Any], known: Collection[str | None]) -> bool:
    """Whether it holds answers, and nothing that could be an input.

    `known` are the names of further keys that are no inputs, such as the segment's.
    """
    if _ANSWERS.isdisjoint(document):
        return list(document) == ["error"]
    names = {column_key(step) for name in filter(None, known) for step in name.split(".")}
    others = besides_answers(document).items()
    return "inputs" not in document and all(_is_about_call(*each, names) for each in others)


def besides_answers(document: Mapping[str, Any]) -> Mapping[str, Any]:
    """Without answers and explanations, whose keys may be named like the inputs."""
    if _ANSWERS.isdisjoint(document):
        return document
    return {
        key: value
        for key, value in document.items()
        if key not in _ANSWERS and (not is_about_answers(key) or holds_request(value))
    }


def is_about_answers(key: str) -> bool:
    return _ABOUT_ANSWERS.fullmatch(column_key(key)) is not None


def holds_request(value: Any) -> bool:
    return isinstance(value, dict) and not value.keys().isdisjoint(REQUEST_KEYS)


def _is_about_call(key: str, value: Any, known: Collection[str]) -> bool:
    if isinstance(value, dict):
        return all(is_about_answers(k) or _is_about_call(k, v, known) for k, v in value.items())
    if value is None or value in ("", []):
        return True
    if isinstance(value, list) or len(str(value)) > _MAX_NAME or len(key) > _MAX_NAME:
        return False
    if column_key(key) in ("message", "msg", "detail"):  # or the text that was classified
        return _OUTCOME.search(str(value)) is not None
    word = _LAST_WORD.search(key)
    return column_key(key) in known or bool(word and _ABOUT_CALL.fullmatch(word[0].lower()))
