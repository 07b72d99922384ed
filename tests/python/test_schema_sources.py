"""JSON Schema guards: schemas as Pydantic and the chat APIs write them, and what is no schema."""

import collections
import datetime
import json
import re
import unicodedata
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import BeforeValidator, Field, Json, TypeAdapter
from schema_tools import FORMAT, UNSUPPORTED, Guard, check_text, dump, validator
from test_schema_limits import check_refusal

PERSON = {
    "type": "object",
    "properties": {"age": {"$ref": "#/$defs/age"}, "child": {"$ref": "#"}},
    "required": ["age"],
    "$defs": {"age": {"type": "integer", "minimum": 0}},
}
NAMED = {"name": "person", "description": "Someone", "strict": True}
WRAPPERS = {
    "named": {"name": "person", "schema": PERSON},
    "strict": NAMED | {"schema": PERSON},
    "chat_format": {"type": "json_schema", "json_schema": NAMED | {"schema": PERSON}},
    "unnamed_format": {"type": "json_schema", "json_schema": PERSON},
    "flat_format": {"type": "json_schema", **NAMED, "schema": PERSON},
    "object_format": {"type": "json_object", "schema": PERSON},
    "request": {"response_format": {"type": "json_schema", "json_schema": {"schema": PERSON}}},
    "function": NAMED | {"parameters": PERSON},
    "tool": {"type": "function", "function": NAMED | {"parameters": PERSON}},
    "input_schema": NAMED | {"input_schema": PERSON, "cache_control": {"type": "ephemeral"}},
    "inputSchema": {"name": "person", "inputSchema": PERSON},
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_wrappers_are_unwrapped(build_dir, name):
    values = [1, {}, {"age": 1}, {"age": -1}, *({"age": 1, "child": c} for c in ({}, {"age": 2}))]
    judge, subject = validator(PERSON), Guard(build_dir, WRAPPERS[name])
    assert subject.accepted([*map(dump, values)]) == [dump(v) for v in values if judge.is_valid(v)]
    for text in subject.random_texts(5):
        check_text(judge, text)


def test_json_object_is_any_object(build_dir):
    texts = ["1", "[]", "{}", '{"a": 1}']
    assert Guard(build_dir, {"type": "json_object"}).accepted(texts) == texts[2:]


def test_a_refusal_has_its_place_in_the_wrapper(build_dir):
    check_refusal(build_dir, NAMED | {"schema": {"$ref": "a"}}, UNSUPPORTED, "#/schema: ")


STRING = {"type": "string"}


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ({"name": "Ada", "age": 36}, '"name" is not a keyword'),
        ({"title": "Dune", "year": 1965}, '"year" is not a keyword'),
        ({"name": "x", "schema": dump(PERSON)}, "any JSON"),
        ({"name": "f", "parameters": {"city": "Oslo"}}, '#/parameters: "city" is not a keyword'),
        ({"name": STRING, "age": STRING}, '"name" holds a schema'),
        ({"type": "object", "age": STRING, "required": ["age"]}, '"age" holds a schema'),
        ({"title": STRING}, '"title" holds a schema'),
        ({"items": {"type": "array"}, "total": STRING}, '"total" holds a schema'),
        ({"schema": STRING, "table": STRING}, '"table" holds a schema'),
        ({"$defs": {"Person": PERSON}}, "nothing refers to $defs"),
        ({"title": "People", "definitions": {"Person": PERSON}}, "nothing refers to definitions"),
        ({"name": "f", "parameters": PERSON, "required": ["age"]}, "required stands beside"),
        ({"name": "f", "inputSchema": PERSON, "outputSchema": STRING}, "give one of them"),
        ({"type": "function", "function": {"name": "f"}}, "any JSON"),
    ],
    ids=dump,
)
def test_what_is_no_schema_is_refused(build_dir, document, words):
    check_refusal(build_dir, document, FORMAT, words)


@pytest.mark.parametrize(
    "schema",
    [
        {},
        {"title": "Anything", "description": "At all", "$comment": "", "default": 1, "x-id": 1},
        {"type": "integer", "name": "x", "schema": STRING},
        {"minimum": 0, "unit": "kg"},
    ],
    ids=dump,
)
def test_annotations_are_not_mistaken(build_dir, schema):
    values, judge = [-1, 1, "a"], validator(schema)
    valid = [dump(value) for value in values if judge.is_valid(value)]
    assert Guard(build_dir, schema).accepted([*map(dump, values)]) == valid


VALIDATED = BeforeValidator(lambda value: value)


@pytest.mark.parametrize(
    ("annotation", "keyword"),
    [
        (Annotated[Decimal | int, Field(max_digits=3)], "max_digits"),
        (Annotated[Decimal, VALIDATED, Field(decimal_places=1)], "decimal_places"),
        (Annotated[datetime.date, VALIDATED, Field(gt=datetime.date(2020, 1, 1))], "gt"),
        (Json[list[int]], "contentMediaType"),
    ],
)
def test_pydantics_own_keywords_are_refused(build_dir, annotation, keyword):
    schema = TypeAdapter(annotation).json_schema()
    check_refusal(build_dir, schema, UNSUPPORTED, f"{keyword} is not supported")


@pytest.mark.parametrize(
    "annotation",
    [
        Annotated[int | float, Field(gt=1, le=3)],
        Annotated[int, VALIDATED, Field(multiple_of=2)],
        Annotated[list[int] | str, Field(min_length=2, max_length=3)],
        Annotated[list[int] | dict[str, int], Field(min_length=1, max_length=2)],
        Annotated[tuple[int, ...], VALIDATED, Field(max_length=1)],
        Annotated[collections.defaultdict[str, int], Field(max_length=2)],
    ],
)
def test_pydantics_own_keywords_are_enforced(build_dir, annotation):
    adapter = TypeAdapter(annotation)

    def is_valid(text):
        try:
            adapter.validate_json(text)
        except ValueError:
            return False
        return True

    values = [(n, "a" * n, [1] * n, dict.fromkeys("abcd"[:n], 1)) for n in range(5)]
    texts = [dump(value) for row in values for value in row]
    subject = Guard(build_dir, adapter.json_schema())
    assert subject.accepted(texts) == [*filter(is_valid, texts)] != []
    assert all(map(is_valid, subject.random_texts(10)))


def test_lengths_under_pydantics_names(build_dir):
    texts = [dump(value) for n in range(4) for value in ("a" * n, [1] * n)]
    schema = {"anyOf": [STRING, {"type": "array"}], "min_length": 1, "max_length": 2}
    assert Guard(build_dir, schema).accepted(texts) == texts[2:6]


def test_a_declared_draft_keeps_lengths_to_strings(build_dir):
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", "maxLength": 1}
    assert Guard(build_dir, schema | {"type": "array"}).accepted(["[1, 2]"]) == ["[1, 2]"]


@pytest.mark.parametrize(
    "pattern", [r"^\W$", r"^\D$", r"^\S$", r"^[^\w\s]$", r"(?i)^[^a-z]$", r"^\P{L}$"]
)
def test_classes_suit_pydantic_and_python(build_dir, pattern):
    """Pydantic's regex engine has a wider \\w than Python's, and a newer Unicode than ours."""
    codes = [*range(0x200), *range(0x1C80, 0x1C90), *range(0x2000, 0x2030), 0x24B6, 0x1F130]
    codes += [0x10D40, 0x116DA, 0x11BF0, 0x16130, 0x16D70, 0x1CCF0, 0x1E5FA]
    adapter = TypeAdapter(Annotated[str, Field(pattern=pattern)])
    accepted = Guard(build_dir, adapter.json_schema()).accepted([dump(chr(c)) for c in codes])
    assert '"!"' in accepted
    for text in accepted:
        character = adapter.validate_json(text)
        if pattern == r"^\P{L}$":  # which Python's re lacks
            assert not unicodedata.category(character).startswith("L")
        else:
            assert re.search(pattern, character)


def test_an_escape_after_a_lone_surrogate_is_kept(build_dir):
    pattern = r"^[^\ud800\u0041]$"
    accepted = Guard(build_dir, {"pattern": pattern}).accepted([dump(c) for c in "@AB"])
    assert [*map(json.loads, accepted)] == [c for c in "@AB" if re.search(pattern, c)]
