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
    {"uniqueItems": True, "items": {"type": "object"}},
    {"uniqueItems": True, "prefixItems": [{}, {}]},
    {"uniqueItems": True, "minItems": 7},
    {"multipleOf": 1e-13},
    {"minProperties": 7},
    {"format": "zoneinfo"},
    {"pattern": r"(a)\1"},
    {"$ref": "other.json#/a"},
    {"$ref": "#anchor"},
    {"$ref": "#a", "$defs": {name: {"$anchor": "a"} for name in "xy"}},
    {"$dynamicRef": "#a", "$dynamicAnchor": "a", "items": {"$id": "b", "$dynamicAnchor": "a"}},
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
    {"multipleOf": 0},
    {"uniqueItems": 1},
    {"dependencies": {"a": [1]}},
    {"patternProperties": []},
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
        {"not": {}},
        {"oneOf": [{"const": 1}, {"const": 1.0}]},
        {"type": "array", "items": {"type": "boolean"}, "uniqueItems": True, "minItems": 3},
    ],
    ids=dump,
)
def test_nothing_satisfies(build_dir, schema):
    check_refusal(build_dir, schema, EMPTY, "satisf")


STRING = {"type": "string"}

TOO_LARGE = {
    "bytes": ({"title": "a" * 2**22}, "bytes"),
    "nesting": (b'{"items":' * 100000, "nests"),
    "subschemas": ({"anyOf": [{}] * 200000}, "subschemas"),
    "bounds": ({"allOf": [{"minimum": 1e300 + i * 1e290} for i in range(20000)]}, "too large"),
    "classes": (
        {"anyOf": [STRING | {"pattern": r"\S" * 9 + str(i)} for i in range(9999)]},
        "large",
    ),
    "chain": (chain(5000, lambda ref: ref), "$ref"),
    "cycle": (chain(5000, lambda ref: ref, {"$ref": "#"}), "$ref"),
    "enum_product": ({"allOf": [{"enum": list(range(i, 50000))} for i in (0, 1)]}, "alternatives"),
    "one_of": ({"oneOf": [{"const": i} for i in range(15000)]}, "anyOf"),
    "conditions": (
        record(
            names(60),
            {},
            dependentRequired=dict(zip(names(30), ([n] for n in names(60)[30:]), strict=True)),
        ),
        "alternatives",
    ),
    "least": (STRING | {"minLength": 1e30}, "shortest match"),
    "multiple": ({"multipleOf": 123456789}, "multipleOf"),
    "patterns": ({"allOf": [{"pattern": f"{c}.{{30}}"} for c in "abcdef"]}, "pattern"),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_too_large(build_dir, name):
    schema, words = TOO_LARGE[name]
    check_refusal(build_dir, schema, LIMIT, words)


def test_a_huge_max_depth(build_dir):
    check_refusal(build_dir, {}, LIMIT, "max_depth", max_depth=2**40)


def test_the_kinds_of_a_recursive_union_count_together(build_dir):
    union = {"anyOf": [{"$ref": f"#/$defs/{kind}"} for kind in "abcdefgh_"]}
    kinds = {k: record([k, "right"], union, required=[k, "right"]) for k in "abcdefgh"}
    schema = union | {"$defs": kinds | {"_": {"type": "null"}}}
    values = [None]
    for kind in "abcdefghaa":
        values.append({kind: values[-1], "right": None})
    texts = [*map(dump, values)]
    assert Guard(build_dir, schema, max_depth=1).accepted(texts) == texts[:3]
    assert Guard(build_dir, schema, max_depth=4).accepted(texts) == texts[:6]
    assert Guard(build_dir, schema).accepted(texts) == texts


LARGE = {
    "properties": record(names(200), STRING, additionalProperties=True),
    "length": STRING | {"maxLength": 10000},
    "items": {"type": "array", "items": record("ab", {"type": "number"}), "maxItems": 1000},
    "enum": {"enum": names(5000), "pattern": "7$"},
    "union": {"oneOf": [record("k", {"const": k}, required=["k"]) for k in names(200)]},
    "tree": record("abcd", {"anyOf": [{"$ref": "#"}, STRING]}),
    "multiple": {"multipleOf": 86400},
    "patterns": record(names(200), STRING | {"pattern": r"^\S+$"}),
    "chain": chain(100, lambda ref: ref),
    "counts": {"items": STRING | {"maxLength": 2**31}, "maxItems": 10**9, "minItems": 100},
    "copies": chain(60, lambda ref: record("ab", ref)),
    "recursion": record(names(30), {"$ref": "#"}),
    "required": record(names(500), {"type": "null"}, required=names(500)),
    "constants": {"oneOf": [{"const": name} for name in names(1000)]},
    "one_required": record(names(50), {}, oneOf=[{"required": [name]} for name in names(50)]),
    "dependencies": record(names(60), {}, dependentRequired={name: names(1) for name in names(60)}),
    "conditions": record(
        [*names(30), "kind"],
        {},
        required=["kind"],
        allOf=[
            {"if": record(["kind"], {"const": name}), "then": record([name], STRING)}
            for name in names(30)
        ],
    ),
}


@pytest.mark.parametrize("name", LARGE)
def test_large_schemas_fit(build_dir, name):
    judge = validator(LARGE[name])
    for text in Guard(build_dir, LARGE[name]).random_texts(5):
        check_text(judge, text)
