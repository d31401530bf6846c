"""Which of a record's inputs goes to which of the network's."""

from collections.abc import Collection
from functools import lru_cache

import structlog

from monitor.domain.errors import BadRecord, Cause
from monitor.domain.records import MASKS, UNNAMED
from monitor.models.inputs.feed import Signature

# Tokenizers return it whether or not their network takes it.
_OPTIONAL = "token_type_ids"

log = structlog.get_logger()


def bind(given: Collection[str], signature: Signature, model: str) -> dict[str, str]:
    """The name in a `Feed` of each input that is used. Raises `BadRecord`.

    Masks are kept whether or not the network takes them, since they say what is padding.
    """
    first = _first(given, signature)
    if first is None and signature.takes_any_name and not signature.names:
        return {name: name for name in given}
    bound = {} if first is None else {first: UNNAMED}
    for name in given:
        if name == first or (name == _OPTIONAL and name not in signature.names):
            continue
        if name in signature.names or name in MASKS or signature.takes_any_name:
            bound[name] = name
        else:
            _warn_of_unused(model, name)
    lacking = signature.required - {*bound.values(), *MASKS}
    lacking -= set(signature.names[:1] if first is not None else ())
    nothing_taken = first is None and not any(name in signature.names for name in bound)
    # With one unnamed input, a lack is more likely the manifest's: the backend asks for an adapter.
    if nothing_taken or (lacking and list(given) != [UNNAMED]):
        needed = [name for name in signature.names if name in signature.required]
        takes = ", ".join(needed or signature.names[:4]) or "one input"
        detail = f"{model} takes {takes}, and the record has {', '.join(filter(None, given))}"
        raise BadRecord(Cause.WRONG_SHAPE, f"{detail}; use the same names, or give it an adapter")
    return bound


def _first(given: Collection[str], signature: Signature) -> str | None:
    """The input with the first parameter's name, or else the only one that could be meant."""
    for name in (UNNAMED, *signature.names[:1]):
        if name in given:
            return name
    others = [name for name in given if name not in (*signature.names, *MASKS, _OPTIONAL)]
    is_all_by_name = signature.takes_any_name and not signature.names and len(given) > 1
    return others[0] if len(others) == 1 and not is_all_by_name else None


@lru_cache(maxsize=256)
def _warn_of_unused(model: str, name: str) -> None:
    log.warning("the model has no input of this name, so it is left out", model=model, input=name)
