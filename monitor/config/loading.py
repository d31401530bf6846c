"""Reading a YAML file into settings, with errors that name the key and the fix."""

import difflib
import os
import re
import typing
import unicodedata
from collections.abc import Collection, Hashable, Iterator
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from monitor.config.base import Settings
from monitor.domain.errors import ConfigError

MAX_FILE_BYTES = 1 << 20
MAX_VALUES = 200_000  # after aliases are expanded

_RESPELLINGS = 2
_NO_BREAK_SPACE = re.compile(rb"^[ -]*(\w+:)? *\xc2\xa0", re.MULTILINE)

S = TypeVar("S", bound=Settings)
Location = tuple[int | str, ...]


def load_settings(path: Path, schema: type[S]) -> S:
    """Read `path` as `schema`. Raises `ConfigError` with a line for each mistake."""
    data = _read(path)
    try:
        return _validated(data, path, schema)
    except ConfigError as error:
        # YAML takes it for a letter, and fails on some later line or key.
        if found := _NO_BREAK_SPACE.search(data):
            line = data.count(b"\n", 0, found.start()) + 1
            hint = f"{path}: line {line}: holds a no-break space; type an ordinary one"
            raise ConfigError(f"{error}\n{hint}") from None
        raise


def _validated(data: bytes, path: Path, schema: type[S]) -> S:
    try:
        document = _Expander(path).expand(_parse(data, path))
    except RecursionError:
        raise ConfigError(f"{path}: nested too deeply, or an alias contains itself") from None
    # A source's or a target's type comes first, since its other keys are checked only after it.
    for _ in range(_RESPELLINGS):
        try:
            return schema.model_validate(document, context={"folder": path.absolute().parent})
        except ValidationError as error:
            if not [each for each in error.errors() if _respell(each, document)]:
                break
    return parse_settings(document, schema, path)


def _respell(error: ErrorDetails, document: Any) -> bool:
    """Replace a keyword such as `Auto` in the document with the one that it plainly means."""
    context, at = error.get("ctx", {}), _as_written(error["loc"], document, keep_last=False)
    if error["type"] == "union_tag_invalid":
        at = (*at, context["discriminator"].strip("'"))
    elif error["type"] not in ("literal_error", "enum") or not at:
        return False
    holder = reduce(getitem, at[:-1], document)
    keywords = re.findall(r"'([^']+)'", context.get("expected") or context["expected_tags"])
    if not isinstance(typed := holder[at[-1]], str) or not (meant := _meant(typed, keywords)):
        return False
    holder[at[-1]] = meant
    return meant != typed


def _meant(typed: str, known: Collection[str]) -> str | None:
    """The word that this is, but for its case, its letters' width or a full stop."""
    plain = unicodedata.normalize("NFKC", typed).strip().casefold()
    return next((word for word in known if word.casefold() in (plain, plain.rstrip("."))), None)


def parse_settings(document: Any, schema: type[S], path: Path | None = None) -> S:
    """`path` is the file that the document came from, if any. No error quotes a value."""
    context, prefix = ({"folder": path.absolute().parent}, f"{path}: ") if path else (None, "")
    try:
        return schema.model_validate(document, context=context)
    except ValidationError as error:
        lines = (prefix + line for line in _explain(error.errors(), document, schema))
        raise ConfigError("\n".join(dict.fromkeys(lines))) from None


def suggest(name: str, known: Collection[str]) -> str:
    close = [meant] if (meant := _meant(name, known)) else difflib.get_close_matches(name, known, 1)
    return f"did you mean {close[0]}?" if close else f"use one of {', '.join(known)}"


class _Loader(yaml.SafeLoader):
    """YAML 1.2's scalars, so that `off` is a word and `1e-3` a number, and no key twice."""

    yaml_implicit_resolvers: dict[Any, Any] = {}

    def scan_plain(self) -> yaml.ScalarToken:
        """Keep an unquoted `${NAME}` whole, though inside `{…}` a brace would end the value."""
        token: yaml.ScalarToken = super().scan_plain()
        while token.value.endswith("$") and (rest := re.match(r"\{[^{}\n]*\}", self.prefix(200))):
            self.forward(rest.end())
            token.value += rest[0]
            if self.peek() not in " \t\r\n\0,[]{}":
                token.value += super().scan_plain().value
        return token

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen: set[Hashable] = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"duplicate key {key.value}; keep one of the two"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return node


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9_]*)",
    "float": r"[-+]?(\.[0-9]+|[0-9]+\.[0-9]*|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise ConfigError(f"{path}: larger than 1 MiB; is this the right file?")
    return data


def _parse(data: bytes, path: Path) -> dict[Any, Any]:
    try:
        document = yaml.load(data, _Loader)
    except yaml.reader.ReaderError:
        raise ConfigError(f"{path}: not readable as text; save it as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        # PyYAML's own text quotes the line, which may hold a password.
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise ConfigError(f"{path}: {line}{error.problem}{_yaml_hint(error)}") from None
    if not isinstance(document, dict):
        raise ConfigError(f"{path}: expected `key: value` lines; `drift-monitor init` shows them")
    return document


def _yaml_hint(error: yaml.MarkedYAMLError) -> str:
    problem = error.problem or ""
    if "'\\t'" in problem:
        return "; indent with spaces, not tabs"
    if "'`'" in problem:
        return "; remove the ``` lines around the YAML"
    if "escape" in problem:
        return "; put text with backslashes in single quotes"
    return ""


class _Expander:
    """Replaces `${NAME}` and `${NAME:-default}` in values. `$${` is a literal `${`."""

    _VARIABLE = re.compile(r"\$(\$)?\{(\w+)(?::-([^}]*))?\}")

    def __init__(self, path: Path) -> None:
        self._path = path
        self._values = 0

    def expand(self, node: Any, at: Location = ()) -> Any:
        self._values += 1
        if self._values > MAX_VALUES:
            raise ConfigError(f"{self._path}: its aliases expand to over {MAX_VALUES:,} values")
        if isinstance(node, dict):
            return {key: self.expand(value, (*at, key)) for key, value in node.items()}
        if isinstance(node, list):
            return [self.expand(value, (*at, index)) for index, value in enumerate(node)]
        if isinstance(node, str):
            return self._VARIABLE.sub(lambda match: self._lookup(match, at), node)
        return node

    def _lookup(self, match: re.Match[str], at: Location) -> str:
        escaped, name, default = match.groups()
        value = match[0][1:] if escaped else os.environ.get(name, default)
        if value is None:
            raise ConfigError(f"{self._path}: {_dotted(at)}: set the environment variable {name}")
        return value


def _explain(errors: list[ErrorDetails], document: Any, schema: type[Settings]) -> Iterator[str]:
    for error in errors:
        kind, context = error["type"], error.get("ctx", {})
        at = _as_written(error["loc"], document, keep_last=kind == "missing")
        if kind == "extra_forbidden":
            known = _keys_at(schema, error["loc"][:-1])
            problem = f"unknown key; {suggest(str(at[-1]), known)}"
        elif kind == "missing":
            problem = "required; add it"
        elif kind == "union_tag_not_found":
            at, problem = (*at, context["discriminator"].strip("'")), "required; add it"
        elif kind == "union_tag_invalid":
            at = (*at, context["discriminator"].strip("'"))
            problem = f"should be one of {context['expected_tags']}"
        elif kind.endswith(("_type", "literal_error", "enum")) and error["input"] is None:
            problem = "has no value; give one, or remove the key"
        elif kind in ("model_type", "model_attributes_type", "dict_type"):
            problem = "should hold `key: value` pairs"
        elif kind in ("tuple_type", "list_type"):
            problem = "should be a list, like [a, b]"
        else:
            problem = re.sub(r"^(Value error, |Input )", "", error["msg"])
        # A check across keys starts its message with `.key: ` to name the one at fault.
        separator = ": " if at and not problem.startswith(".") else ""
        yield f"{_dotted(at)}{separator}{problem}".lstrip(".")


def _as_written(location: Location, node: Any, keep_last: bool) -> Location:
    """Drop the steps that pydantic adds for the members of a union."""
    steps = []
    for number, step in enumerate(location, start=1):
        in_list = isinstance(node, list) and isinstance(step, int)
        if in_list or (isinstance(node, dict) and step in node):
            steps.append(step)
            node = node[step]
        elif keep_last and number == len(location):
            steps.append(step)
    return tuple(steps)


def _keys_at(schema: type[BaseModel], location: Location) -> list[str]:
    """The keys that the settings at `location` accept."""
    models = [schema]
    for step in location:
        fields = [model.model_fields[str(step)] for model in models if step in model.model_fields]
        tagged = [model for model in models if step in _tags(model)]
        inner = [model for field in fields for model in _models_in(field.annotation)]
        models = tagged or inner or models
    return sorted({f.alias or name for model in models for name, f in model.model_fields.items()})


def _tags(model: type[BaseModel]) -> tuple[Any, ...]:
    field = model.model_fields.get("type")
    return typing.get_args(field.annotation) if field else ()


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models_in(argument)


def _dotted(at: Location) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in at).lstrip(".")
