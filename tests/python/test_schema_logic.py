"""JSON Schema guards: keywords that depend on each other, and negations, judged by jsonschema."""

import functools
import itertools
import json
import random
from fractions import Fraction

import pytest
from schema_tools import EMPTY, FULL, UNSUPPORTED, Guard, Refused, check_text, dump, validator
from test_schema import objects
from test_schema_drafts import INTEGER, NULL, STRING, draft, judge_of

SCALARS = [None, True, False, 0, 1, 2, 3, 6, -4, 1.5, 2.25, "", "a", "b", "ab", "x-a", "é"]
LISTS = [list(row) for n in range(4) for row in itertools.product([1, 2, "a", None], repeat=n)]
OBJECTS = objects(a=[1, "a"], b=[1, None], c=[2], **{"x-a": [1, "a"]})
VALUES = [*SCALARS, *LISTS, *OBJECTS]
ABC = {"properties": {"a": {}, "b": {}, "c": {}}}


@pytest.fixture
def guard(build_dir):
    return functools.partial(Guard, build_dir)


def spellings(value):
    if not isinstance(value, dict):
        return [dump(value)]
    return [dump(dict(members)) for members in itertools.permutations(value.items())]


def accepted_values(subject, values):
    """Those that it accepts with their members in some order."""
    accepted = set(subject.accepted([text for value in values for text in spellings(value)]))
    return [dump(value) for value in values if accepted.intersection(spellings(value))]


def needs(*names):
    return {"required": list(names)}


def has(**properties):
    return {"properties": properties}


COMPLETE = [
    {"patternProperties": {"^x-": INTEGER}},
    {"patternProperties": {"^x-": INTEGER}, "additionalProperties": STRING},
    {"patternProperties": {"a": INTEGER, "^[a-c]$": {"minimum": 2}}, "additionalProperties": False},
    has(a={"minimum": 2}) | {"patternProperties": {"a$": STRING, "^b": False}},
    {"patternProperties": {f"^{name}": {"const": 1} for name in "abcdex"}},
    {"propertyNames": {"not": {"const": "b"}}, "patternProperties": {"^.$": INTEGER}},
    {"minProperties": 3},
    {"minProperties": 2, "propertyNames": {"enum": ["x-a", "b", "long name"]}},
    ABC | {"minProperties": 2, "maxProperties": 3},
    ABC | {"maxProperties": 1, "additionalProperties": False},
    {"dependentRequired": {"a": ["b", "c"], "c": ["x-a"]}},
    {"dependentSchemas": {"b": has(a=STRING), "c": False}},
    draft(7, {"dependencies": {"a": ["b"], "c": has(b=NULL)}}),
    draft(3, {"dependencies": {"a": "b"}, "divisibleBy": 2}),
    ABC | {"oneOf": [needs("a"), needs("b", "c")]},
    {"oneOf": [has(a=INTEGER), has(b=INTEGER)]},
    {
        "oneOf": [{"additionalProperties": INTEGER}, {"additionalProperties": STRING}],
        "maxProperties": 1,
    },
    {"oneOf": [has(a={}) | {"additionalProperties": False}, has(a=INTEGER, b={})]},
    {"oneOf": [INTEGER, {"type": "number"}, {"minLength": 2, "type": "string"}, {"const": "ab"}]},
    {"oneOf": [{"multipleOf": 2}, {"multipleOf": 3}], "type": "integer"},
    {"oneOf": [{"pattern": "a"}, {"pattern": "b"}]},
    {"oneOf": [{"items": INTEGER}, {"items": STRING}, {"minItems": 3}]},
    {"not": needs("a", "b")},
    {"not": {"enum": [None, True, 1, 2.25, "a", "é", [1], [], {"a": 1}]}},
    {"not": {"type": ["integer", "array"], "minimum": 2, "contains": STRING}},
    {"not": {"not": has(a=STRING) | needs("a")}},
    {"not": {"oneOf": [needs("a"), needs("b")]}},
    {"not": {"propertyNames": {"maxLength": 1}}, "properties": {"x-a": {}}},
    {"if": has(a=INTEGER) | needs("a"), "then": needs("b"), "else": has(c=False)},
    {"if": {"minimum": 2}, "then": {"multipleOf": 3}, "else": {"const": 1.5}},
    {"allOf": [{"if": has(a={"const": a}), "then": needs(b)} for a, b in ((1, "b"), ("a", "c"))]},
    {"multipleOf": 0.75},
    {"contains": STRING},
    {"contains": INTEGER, "minContains": 2, "maxContains": 2, "prefixItems": [{"const": 1}]},
    draft(7, {"items": [INTEGER, STRING], "additionalItems": NULL}),
    draft(4, {"items": [INTEGER], "additionalItems": False}),
    draft(7, {"items": INTEGER, "additionalItems": False}),
    {"items": {"enum": [1, "a", None, 1.0]}, "uniqueItems": True, "minItems": 2},
    {"items": {"type": ["integer", "string"]}, "uniqueItems": True},
    {"items": {"type": ["integer", "string"]}, "uniqueItems": True, "minItems": 3},
    {"oneOf": [{"items": INTEGER, "uniqueItems": True}, {"items": INTEGER, "maxItems": 1}]},
    {"prefixItems": [NULL], "items": {"enum": [None, 1]}, "uniqueItems": True},
    {"allOf": [{"prefixItems": [INTEGER]}], "unevaluatedItems": STRING},
    {"allOf": [has(a={}), {"patternProperties": {"^x": {}}}], "unevaluatedProperties": NULL},
    {"oneOf": [has(a={}) | needs("a"), has(b={}) | needs("b")], "unevaluatedProperties": False},
    {"if": needs("a") | has(a={}), "then": has(b={}), "unevaluatedProperties": False},
    {"not": {"not": has(a={})}, "unevaluatedProperties": False},
    {"$ref": "#n", "$defs": {"n": {"$anchor": "n"} | INTEGER}},
    draft(7, {"items": {"$ref": "#n"}, "definitions": {"n": {"$id": "#n"} | INTEGER}}),
    {
        "$id": "https://example.com/a/root.json",
        "items": {"$ref": "../b/./other.json#/$defs/n"},
        "$defs": {"n": NULL, "other": {"$id": "/b/other.json", "$defs": {"n": INTEGER}}},
    },
    {"$dynamicAnchor": "n", "type": ["array", "integer"], "items": {"$dynamicRef": "#n"}},
    draft(2019, {"type": ["array", "integer"], "items": {"$recursiveRef": "#"}}),
]


@pytest.mark.parametrize("schema", COMPLETE, ids=dump)
def test_the_guard_agrees_with_jsonschema(guard, schema):
    judge, subject = judge_of(schema), guard(schema, undeclared=True)
    valid = [dump(value) for value in VALUES if judge.is_valid(value)]
    assert 0 < len(valid) < len(VALUES)
    assert accepted_values(subject, VALUES) == valid
    for text in subject.random_texts(100 if FULL else 10):
        check_text(judge, text)


@pytest.mark.parametrize(
    ("schema", "declared", "undeclared"),
    [
        (has(a={}), {"a": 1}, {"a": 1, "b": 1}),
        (has(a=has(b={})), {"a": {"b": 1}}, {"a": {"c": 1}}),
        ({"patternProperties": {"^x-": {}}}, {"x-a": 1}, {"a": 1}),
        ({"anyOf": [has(a={}), has(b={})]}, {"b": 1}, {"a": 1, "b": 1}),
        (has(a={}) | {"not": has(b=STRING) | needs("b")}, {"a": 1}, {"a": 1, "b": 1}),
        (has(a={}) | {"if": has(a=NULL), "then": has(b={})}, {"a": None, "b": 1}, {"a": 1, "b": 1}),
    ],
    ids=dump,
)
def test_undeclared_keys_need_their_option(guard, schema, declared, undeclared):
    texts = [dump(declared), dump(undeclared)]
    assert all(map(validator(schema).is_valid, (declared, undeclared)))
    assert guard(schema).accepted(texts) == texts[:1]
    assert guard(schema, undeclared=True).accepted(texts) == texts


def test_properties_come_in_the_order_of_the_document(guard):
    texts = [dump({"a": 1, "b": 1}), dump({"b": 1, "a": 1})]
    assert guard({"allOf": [has(a={})]} | has(b={})).accepted(texts) == texts[:1]
    assert guard(has(b={}) | {"allOf": [has(a={})]}).accepted(texts) == texts[1:]
    assert guard({"anyOf": [has(a={}, b={}), has(b={}, a={})]}).accepted(texts) == texts


@pytest.mark.parametrize("divisor", ["1", "7", "1000", "86400", "0.5", "0.01", "2.5e-3", "1.1"])
@pytest.mark.parametrize("kind", ["integer", "number"])
def test_multiples_are_exact(guard, kind, divisor):
    """jsonschema divides doubles, and so finds that 19.99 is no multiple of 0.01."""
    schema = f'{{"type": "{kind}", "multipleOf": {divisor}, "minimum": -99.5, "maximum": 1e6}}'

    def fits(text):
        number = Fraction(text)
        return number % Fraction(divisor) == 0 and -99.5 <= number <= 1e6

    rng = random.Random(divisor)
    texts = [str(n * scale) for n in range(-120, 120) for scale in (1, 1000, 86400)]
    if kind == "number":
        texts += [f"{rng.randrange(1, 4000) / 4:.2f}" for _ in range(300)]
        texts += [f"{rng.uniform(-110, 110):.{rng.randint(1, 3)}f}".rstrip("0") for _ in range(900)]
    texts = [text for text in texts if not text.endswith(".")]
    subject = guard(schema.encode())
    assert subject.accepted(texts) == [*filter(fits, texts)] != texts
    assert all(map(fits, subject.random_texts(30)))


def random_schema(rng, depth, booleans=(True, False)):
    """A mixture of all the keywords, which often conflict."""

    def part():
        return random_schema(rng, depth - 1, booleans)

    def parts():
        return [part() for _ in range(rng.randint(1, 3))]

    def some(values):
        return rng.sample(values, rng.randint(1, 2))

    if rng.random() < 0.1:
        return booleans[rng.random() < 0.3]
    names, patterns = ["a", "b", "c"], ["a", "^x-", "^[ab]$", "^.?$", r"^\w+$"]
    types = ["null", "boolean", "integer", "number", "string", "array", "object", "object"]
    makers = {
        "type": lambda: sorted({*some(types)}),
        "const": lambda: rng.choice(rng.choice([SCALARS, LISTS, OBJECTS])),
        "enum": lambda: some(VALUES) + some(SCALARS),
        "pattern": lambda: rng.choice(patterns),
        "required": lambda: some(names),
        "multipleOf": lambda: rng.choice([2, 3, 0.5]),
        "uniqueItems": lambda: True,
        "dependentRequired": lambda: {name: some(names) for name in some(names)},
        "$ref": lambda: "#/$defs/tree",
        **dict.fromkeys(["minimum", "exclusiveMaximum"], lambda: rng.choice([0, 1.5, 2])),
        **dict.fromkeys(COUNTS, lambda: rng.randrange(4)),
    }
    branches = {
        **dict.fromkeys(MAPS, lambda: {name: part() for name in some(names)}),
        "patternProperties": lambda: {pattern: part() for pattern in some(patterns)},
        **dict.fromkeys(["allOf", "anyOf", "oneOf", "prefixItems"], parts),
        **dict.fromkeys(APPLICATORS, part),
    }
    keywords = rng.sample(list(makers), rng.randrange(3) + (not depth))
    keywords += rng.sample(list(branches), rng.randint(1, 3)) if depth else []
    keywords += ["then", "else"] * ("if" in keywords)
    rng.shuffle(keywords)
    return {keyword: (makers | branches).get(keyword, part)() for keyword in keywords}


KINDS = ("Length", "Items", "Properties", "Contains")
COUNTS = [end + what for end in ("min", "max") for what in KINDS]
MAPS = ["properties", "dependencies", "dependentSchemas"]
APPLICATORS = ["items", "additionalProperties", "propertyNames", "not", "if", "contains"]
APPLICATORS += ["unevaluatedItems", "unevaluatedProperties"]
TREE = {"oneOf": [INTEGER, {"items": {"$ref": "#/$defs/tree"}}, has(a={"$ref": "#/$defs/tree"})]}


@pytest.mark.parametrize("number", [0, 4, 7])
def test_random_schemas(guard, number):
    rng = random.Random(number)
    count, compiled = 3000 if FULL else 50, 0
    for turn in range(count):
        booleans = ({}, {"not": {}}) if number == 4 else (True, False)
        schema = {
            "allOf": [random_schema(rng, rng.randint(1, 2), booleans)],
            "$defs": {"tree": TREE},
        }
        schema = draft(number, schema | rng.choice([{}, {"type": "array"}, {"type": "object"}]))
        judge, subject = judge_of(schema), guard(schema, undeclared=turn % 2)
        try:
            texts = subject.accepted([*map(dump, VALUES)]) + subject.random_texts(10)
        except Refused as refusal:
            assert refusal.status in {EMPTY, UNSUPPORTED}, (schema, refusal)  # noqa: PT017
            continue
        compiled += 1
        for text in texts:
            assert judge.is_valid(json.loads(text)), (dump(schema), text)
    assert compiled > count / 2
