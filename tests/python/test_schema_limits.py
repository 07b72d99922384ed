"""JSON Schema guards: what is refused, and how large a schema may be."""

import pytest
from schema_tools import (
    EMPTY,
    FORMAT,
    LIMIT,
    UNSUPPORTED,
    Guard,
    Refused,
    check_text,
    dump,
    validator,
)


def check_refusal(build_dir, schema, status, *words, **params):
    with pytest.raises(Refused) as caught:
        Guard(build_dir, schema, **params).run()
    assert caught.value.status == status, caught.value
    for word in words:
        assert word in str(caught.value)


def record(names, schema, **rest):
    return {"type": "object", "properties": dict.fromkeys(names, schema), **rest}


def chain(count, link, last=None):
    """Definitions of which each is link() of a $ref to the next."""
    parts = {str(i): link({"$ref": f"#/$defs/{i + 1}"}) for i in range(count)}
    return {"$ref": "#/$defs/0", "$defs": {**parts, str(count): last or {"type": "null"}}}


def names(count):
    return [f"property_{i}" for i in range(count)]


UNENFORCED = [
    {"uniqueItems": True},
    {"multipleOf": 2},
    {"not": {}},
    {"if": {}, "then": False},
    {"contains": {}},
    {"items": [{}]},
    {"additionalItems": False},
    {"unevaluatedItems": False},
    {"patternProperties": {"a": {}}},
    {"unevaluatedProperties": False},
    {"dependencies": {"a": ["b"]}},
    {"dependentRequired": {"a": ["b"]}},
    {"dependentSchemas": {"a": False}},
    {"minProperties": 2},
    {"maxProperties": 1, "properties": {"a": {}, "b": {}}},
    {"format": "email"},
    {"pattern": "(?>a)"},
    {"$ref": "other.json#/a"},
    {"$ref": "#anchor"},
    {"$dynamicRef": "#a"},
    {"$recursiveRef": "#"},
    {"oneOf": [{"type": "integer"}, {"type": "number"}]},
    {"oneOf": [{"const": 1}, {"enum": ["a", 1.0]}]},
    {"oneOf": [record("k", {"const": 1}), record("k", {"const": 2})]},
    {"oneOf": [{"properties": {"k": {"const": k}}, "required": ["k"]} for k in "ab"]},
]

MALFORMED = [
    {"type": "text"},
    {"minLength": -1},
    {"maxItems": 1.5},
    {"minimum": "1"},
    {"exclusiveMinimum": True},
    {"required": [1]},
    {"properties": []},
    {"items": 1},
    {"enum": 1},
    {"anyOf": []},
    {"pattern": "("},
    {"format": 1},
    {"$ref": "#/nowhere"},
    {"$ref": "#/properties/a~1b/anyOf/1"},
]


@pytest.mark.parametrize("part", UNENFORCED + MALFORMED, ids=dump)
def test_a_refusal_names_the_keyword_and_its_place(build_dir, part):
    schema = record(["a/b"], {"anyOf": [{"type": "null"}, part]})
    status = UNSUPPORTED if part in UNENFORCED else FORMAT
    check_refusal(build_dir, schema, status, next(iter(part)), "#/properties/a~1b/anyOf/1:")


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        (b"", FORMAT, "line 1"),
        (b'{\n"type": "null",\r\n"type": "null"}', FORMAT, "line 3: duplicate"),
        (b'{"minimum": 1\n 27}', FORMAT, "line 2: '}' expected near '27'"),
        (b'{"minimum": 01}', FORMAT, "line 1"),
        (b'{"const": "\xff"}', FORMAT, "line 1"),
        (b'{"const": "\\ud800"}', FORMAT, "line 1"),
        (b"{} {}", FORMAT, "line 1"),
        (b"{}\0", FORMAT, "line 1"),
        (b"[]", FORMAT, "must be an object"),
        (b'{\n"maximum": 1e999}', LIMIT, "line 2: the number 1e999"),
    ],
)
def test_bad_json(build_dir, text, status, words):
    check_refusal(build_dir, text, status, words)


@pytest.mark.parametrize(
    "schema",
    [
        False,
        {"enum": []},
        {"type": "integer", "minimum": 0.1, "maximum": 0.9},
        {"type": "number", "exclusiveMinimum": 1, "exclusiveMaximum": 1.0000000000000002},
        {"type": "string", "minLength": 3, "maxLength": 2},
        {"type": "string", "format": "date", "maxLength": 9},
        {"type": "string", "format": "date", "pattern": "02-30"},
        {"type": "string", "pattern": "a^"},
        {"const": "a", "pattern": "b"},
        {"type": "array", "items": False, "minItems": 1},
        {"type": "object", "required": ["a"], "additionalProperties": False},
        record("a", {"$ref": "#"}, required=["a"]),
    ],
    ids=dump,
)
def test_nothing_satisfies(build_dir, schema):
    check_refusal(build_dir, schema, EMPTY, "satisf")


STRING = {"type": "string"}

TOO_LARGE = {
    "bytes": ({"title": "a" * 2**20}, "bytes"),
    "nesting": (b'{"items":' * 100000, "nests"),
    "subschemas": ({"anyOf": [{}] * 200000}, "subschemas"),
    "bounds": ({"allOf": [{"minimum": 1e300, "maximum": 1e308}] * 10001}, "bounds"),
    "classes": ({"anyOf": [{"type": "string", "pattern": r"\S" * 9}] * 9999}, "pattern"),
    "chain": (chain(5000, lambda ref: ref), "$ref"),
    "cycle": (chain(5000, lambda ref: ref, {"$ref": "#"}), "$ref"),
    "object_bomb": (chain(60, lambda ref: record("ab", ref)), "$ref"),
    "any_of_bomb": (chain(60, lambda ref: {"anyOf": [ref, ref]}, {"enum": []}), "$ref"),
    "all_of_bomb": (chain(60, lambda ref: {"allOf": [ref, ref]}), "$ref"),
    "enum_product": ({"allOf": [{"enum": list(range(50000))}] * 2}, "alternatives"),
    "one_of": ({"oneOf": [{"const": i} for i in range(15000)]}, "anyOf"),
    "least": (STRING | {"minLength": 1e30}, "shortest match"),
    "pattern": ({"pattern": "((a{999}){999}){999}"}, "pattern"),
    "patterns": ({"allOf": [{"pattern": f"{c}.{{30}}"} for c in "abcdef"]}, "pattern"),
    "unused_repeats": ({"anyOf": [{"pattern": "^(a{999}){999}", "maxLength": 1}] * 9999}, "lower"),
    "recursion": (record(names(30), {"$ref": "#"}), "max_depth"),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_too_large(build_dir, name):
    schema, words = TOO_LARGE[name]
    check_refusal(build_dir, schema, LIMIT, words)


@pytest.mark.parametrize("max_depth", [30, 2**40])
def test_too_deep(build_dir, max_depth):
    check_refusal(build_dir, {}, LIMIT, "max_depth", max_depth=max_depth)


def test_a_lower_max_depth_makes_a_recursive_union_fit(build_dir):
    union = {"anyOf": [{"$ref": f"#/$defs/{kind}"} for kind in "abcdefgh_"]}
    kinds = {k: record([k, "right"], union, required=[k, "right"]) for k in "abcdefgh"}
    schema = union | {"$defs": kinds | {"_": {"type": "null"}}}
    check_refusal(build_dir, schema, LIMIT, "lower max_depth")
    nested = dump({"a": {"b": None, "right": None}, "right": {"a": None, "right": None}})
    assert Guard(build_dir, schema, max_depth=1).accepted([nested]) == [nested]


LARGE = {
    "properties": record(names(200), STRING, additionalProperties=True),
    "length": STRING | {"maxLength": 10000},
    "items": {"type": "array", "items": record("ab", {"type": "number"}), "maxItems": 1000},
    "enum": {"enum": names(5000), "pattern": "7$"},
    "union": {"oneOf": [record("k", {"const": k}, required=["k"]) for k in names(200)]},
    "tree": record("abcd", {"anyOf": [{"$ref": "#"}, STRING]}),
    "patterns": record(names(200), STRING | {"pattern": r"^\S+$"}),
    "chain": chain(100, lambda ref: ref),
}


@pytest.mark.parametrize("name", LARGE)
def test_large_schemas_fit(build_dir, name):
    judge = validator(LARGE[name])
    for text in Guard(build_dir, LARGE[name]).random_texts(5):
        check_text(judge, text)
