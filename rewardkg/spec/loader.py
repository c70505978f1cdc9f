"""Files to models. Every fault on the way becomes a finding with a file and a line."""

from __future__ import annotations

import os
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from rewardkg.common.findings import (
    Finding,
    InvalidReward,
    KeyPath,
    Place,
    SpecNotFound,
    did_you_mean,
    invalid,
    nearest,
)
from rewardkg.expr import limits
from rewardkg.library import bundled
from rewardkg.spec import import_record
from rewardkg.spec.environment import FORMAT_VERSION, Environment
from rewardkg.spec.extending import extended
from rewardkg.spec.import_record import ImportRecord
from rewardkg.spec.models import Return, RewardSpec, with_sources
from rewardkg.spec.sources import Document, Sources
from rewardkg.spec.yaml_reader import read_yaml

AnyModel = TypeVar("AnyModel", bound=BaseModel)
_LONGEST_CHAIN = 16
_EXPECTED = {
    "dict_type": "a mapping of keys to values",
    "mapping_type": "a mapping of keys to values",
    "model_type": "a mapping of keys to values",
    "tuple_type": "a list",
    "string_type": "text; put it in quotes",
    "bool_type": "true or false",
    "float_parsing": "a number",
    "string_pattern_mismatch": "lower-case letters, digits, - and _",
}


def find(name: str | os.PathLike[str], kind: Literal["reward", "env"], folder: Path = Path()) -> Path:
    """The file with this path or, if there is none, the bundled file with this name."""
    path, library = folder / name, bundled(kind)
    if str(name) in library and not os.path.isfile(path):  # noqa: PTH113 (it takes any text)
        return library[str(name)]
    if not os.path.exists(path):  # noqa: PTH110
        hint = did_you_mean(str(name), library)
        what = "reward" if kind == "reward" else "environment"
        raise SpecNotFound(f"{name}: no such file, and no bundled {what} of that name" + (f"; {hint}" if hint else ""))
    return path


def read_reward(path: Path) -> RewardSpec:
    """A reward file with its environment inlined. Its expressions are not looked at yet."""
    data, sources = _reward_data(path, ())
    return with_sources(validate(RewardSpec, data, sources), sources)


def files_used(path: Path) -> Iterator[Path]:
    """The files that a reward file names: its environment, what it extends, and so on. They need not be valid."""
    for _ in range(_LONGEST_CHAIN):
        document = Document.read(path, limits.SPEC_BYTES)
        data = _read_versioned(document)
        if isinstance(data.get("environment"), str):
            yield _named_file(data["environment"], "environment", path, document)
        if "extends" not in data:
            return
        yield (path := _named_file(data["extends"], "extends", path, document))


def _reward_data(path: Path, children: tuple[Path, ...]) -> tuple[dict[str, Any], Sources]:
    """`children` are the files that lead here by `extends`."""
    document = Document.read(path, limits.SPEC_BYTES)
    sources = Sources(document)
    data = _read_versioned(document)
    if "signals" in data and "environment" not in data:
        raise InvalidReward([sources.locate(invalid("this is an environment, and a reward is needed", Place()))])
    if import_record.KEY in data:
        sources.imported = _import_record(data.pop(import_record.KEY), document)
    named_environment = data.get("environment") if isinstance(data.get("environment"), str) else None
    if "extends" in data:
        parent_file = _named_file(data.pop("extends"), "extends", path, document)
        chain = (*children, path.resolve())
        if parent_file.resolve() in chain or len(chain) > _LONGEST_CHAIN:
            message = f"`extends` goes round in a circle, or through more than {_LONGEST_CHAIN} files"
            raise document.refusal(message, document.span_of(Place(("extends",))))
        parent, sources.parent = _reward_data(parent_file, chain)
        data = extended(parent, data, document)
    if named_environment is not None:
        environment_file = _named_file(named_environment, "environment", path, document)
        sources.environment = Document.read(environment_file, limits.SPEC_BYTES)
        data["environment"] = _read_versioned(sources.environment)
    return data, sources


def _import_record(data: Any, document: Document) -> ImportRecord:
    try:
        return ImportRecord.read(import_record.Written.model_validate(data), Path(document.file).parent)
    except ValidationError:
        span = document.span_of(Place((import_record.KEY,), on_key=True))
        help = "restore it from git, or delete all of it and run `rewardkg sync`"
        raise document.refusal(f"`{import_record.KEY}` is not as `rewardkg sync` wrote it", span, help) from None


def _named_file(name: Any, key: str, path: Path, document: Document) -> Path:
    span = document.span_of(Place((key,)))
    if not isinstance(name, str):
        raise document.refusal(f"`{key}` is one path, or the name of a bundled reward", span)
    try:
        return Path(os.path.normpath(find(name, "env" if key == "environment" else "reward", path.parent)))
    except SpecNotFound as fault:
        raise document.refusal(str(fault), span) from None


def read_environment(path: Path) -> RewardSpec:
    """An environment file inside a reward with no terms, so that it can be checked like one."""
    sources = Sources(environment=Document.read(path, limits.SPEC_BYTES))
    data = {
        "name": "environment",
        "version": "0.0.0",
        "environment": _read_versioned(sources.environment),
        "objective": {"description": ""},
        "return": Return(kind="average"),
    }
    return with_sources(validate(RewardSpec, data, sources), sources)


def load_environment(name: str) -> Environment:
    return read_environment(find(name, "env")).environment


def _read_versioned(document: Document | None) -> dict[str, Any]:
    assert document is not None
    data = read_yaml(document)
    if not isinstance(data, dict):
        raise document.refusal("a spec is a mapping of keys to values", (0, 0), "`rewardkg init` writes a starter")
    if "rewardkg" not in data:
        raise document.refusal(
            "the format version is missing", (0, 0), f"start the file with `rewardkg: {FORMAT_VERSION}`"
        )
    if isinstance(data["rewardkg"], int) and data["rewardkg"] > FORMAT_VERSION:
        message = f"this is format {data['rewardkg']}, and this release reads format {FORMAT_VERSION}"
        raise document.refusal(message, document.span_of(Place(("rewardkg",))), "upgrade rewardkg")
    return data


def validate(model: type[AnyModel], data: Any, sources: Sources) -> AnyModel:
    try:
        return model.model_validate(data, by_name=False)
    except ValidationError as fault:
        details = fault.errors()
        reported = [detail for detail in details[:200] if not _is_echo(detail, details)]
        # A misspelt key is one mistake, not an unknown key and a missing one.
        meant = {_key_meant(model, detail) for detail in reported if detail["type"] == "extra_forbidden"}
        findings = [_explain(model, detail) for detail in reported if detail["loc"] not in meant]
        raise InvalidReward(map(sources.locate, findings)) from None


def _key_meant(model: type[BaseModel], unknown: ErrorDetails) -> KeyPath | None:
    *parents, key = unknown["loc"]
    meant = nearest(str(key), _keys_at(model, tuple(parents)))
    return (*parents, meant) if meant else None


def _is_echo(detail: ErrorDetails, details: list[ErrorDetails]) -> bool:
    """A list is called too short when it is only that its items were refused."""
    at = detail["loc"]
    return detail["type"] == "too_short" and any(o is not detail and o["loc"][: len(at)] == at for o in details)


def _explain(model: type[BaseModel], detail: ErrorDetails) -> Finding:
    path = tuple(
        part
        for part in detail["loc"]
        if part not in ("<schedule>", "<fixed>", "<labelled>", "<named>", "<table>", "[key]")
    )
    place = Place(path, on_key="[key]" in detail["loc"])
    key = next((part for part in reversed(path) if isinstance(part, str)), "the spec")
    match detail["type"]:
        case "extra_forbidden":
            known = sorted(_keys_at(model, detail["loc"][:-1]))
            return invalid(
                f"unknown key `{key}`",
                Place(path, on_key=True),
                did_you_mean(key, known) or f"the keys here are {', '.join(known)}",
            )
        case "missing":
            return invalid(f"`{key}` is missing" + (f" from `{path[-2]}`" if len(path) > 1 else ""), place)
        case "value_error":
            return invalid(f"`{key}`: {detail['ctx']['error']}", place)
        case "literal_error":
            choices = str(detail["ctx"]["expected"])
            hint = did_you_mean(str(detail["input"]), choices.split("'")[1::2])
            return invalid(f"`{key}`: expected {choices}", place, hint)
        case "too_short":
            return invalid(f"`{key}`: expected {detail['ctx']['min_length']} or more entries", place)
        case _ if detail["input"] is None:
            return invalid(f"`{key}` has no value", place)
        case kind if kind in _EXPECTED:
            known = sorted(_keys_at(model, detail["loc"])) if kind == "model_type" else []
            return invalid(
                f"`{key}`: expected {_EXPECTED[kind]}",
                place,
                f"the keys here are {', '.join(known)}" if known else None,
            )
    return invalid(f"`{key}`: {detail['msg'].replace('Input should be', 'expected')}", place)


def _keys_at(model: type[BaseModel], location: KeyPath) -> dict[str, Any]:
    """The keys of the model that a path of keys and entry names leads to."""
    keys = {field.alias or name: field.annotation for name, field in model.model_fields.items()}
    if not location or location[0] not in keys:
        return keys
    annotation = keys[str(location[0])]
    inner = next(_models_in(annotation), None)
    rest = [part for part in location[1:] if not str(part).startswith("<")]
    is_named = typing.get_origin(annotation) is typing.get_origin(typing.Mapping[str, str])
    return _keys_at(inner, tuple(rest[1:] if is_named else rest)) if inner else {}


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models_in(argument)
