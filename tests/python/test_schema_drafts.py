"""JSON Schema guards: each draft means what jsonschema's validator for it says it means."""

import base64
import functools
import itertools
import json
import random

import pytest
from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for
from referencing import Registry
from schema_tools import EMPTY, FORMAT, FULL, UNSUPPORTED, Guard, Refused, check_text, dump
from test_schema_limits import check_refusal

DRAFTS = {
    **{n: f"http://json-schema.org/draft-0{n}/schema#" for n in (3, 4, 6, 7)},
    2019: "https://json-schema.org/draft/2019-09/schema",
    2020: "https://json-schema.org/draft/2020-12/schema",
}
STRING, INTEGER, NULL = ({"type": name} for name in ("string", "integer", "null"))
VALUES = [
    *(None, True, 0, 1, 1.5, 2, 3, "", "a", "12:30:00", "12:30:00Z", [], [1], ["a"], ["a", 1]),
    *({}, {"a": 1}, {"a": "a"}, {"a": None}, {"b": 1}, {"a": 1, "b": 1}),
]


@pytest.fixture
def guard(build_dir):
    return functools.partial(Guard, build_dir)


def draft(number, schema):
    return {"$schema": DRAFTS[number], **schema} if number else schema


def judge_of(schema):
    kind = validator_for(schema, default=Draft202012Validator)
    return kind(schema, format_checker=kind.FORMAT_CHECKER, registry=Registry())


def check_agreement(subject, judge):
    valid = [dump(value) for value in VALUES if judge.is_valid(value)]
    assert 0 < len(valid) < len(VALUES)
    assert subject.accepted([dump(value) for value in VALUES]) == valid
    for text in subject.random_texts(10):
        check_text(judge, text)


def resource(id_keyword, uri="http://example.com/inner", defs="definitions"):
    """Where "#" is `inner`, the value is an integer; where it is the root, a string."""
    inner = {id_keyword: uri, defs: {"x": INTEGER, "y": {"$ref": f"#/{defs}/x"}}}
    return {"$ref": f"#/{defs}/inner/{defs}/y", defs: {"x": STRING, "inner": inner}}


def inline_resource(id_keyword, **rest):
    items = {"$ref": "#/definitions/x"}
    inner = {id_keyword: "http://example.com/inner", "definitions": {"x": INTEGER}, **rest}
    return {"definitions": {"x": STRING}, "extends": [inner | {"items": items}]}


def as_all_of(schema):
    return {"definitions": schema["definitions"], "allOf": schema["extends"]}


def pair(a, b):
    return {"type": "object", "properties": {"a": a, "b": b}}


ENFORCED = [
    *(draft(n, {"minimum": 1, "exclusiveMinimum": f}) for n in (3, 4) for f in (True, False)),
    *(draft(n, {"maximum": 2, "exclusiveMaximum": f}) for n in (3, 4) for f in (True, False)),
    *(draft(n, {"format": "time", "type": "string"}) for n in (3, 7)),
    draft(3, {"extends": {"minimum": 1}, "maximum": 2}),
    draft(3, {"extends": [{"minimum": 1}, {"type": "integer"}]}),
    draft(3, {"type": "any", "minimum": 2}),
    draft(3, pair(INTEGER | {"required": True}, {"required": False})),
    draft(3, pair({"$ref": "#/properties/b", "required": True}, INTEGER)),
    draft(7, {"divisibleBy": 2, "disallow": "integer", "extends": NULL, "minimum": 1}),
    draft(2020, {"prefixItems": [STRING], "items": INTEGER}),
    *(draft(n, resource(keyword)) for n in (0, 4, 6, 7, 2019, 2020) for keyword in ("id", "$id")),
    *(draft(n, resource("$id", defs="$defs")) for n in (0, 7, 2019, 2020)),
    *(draft(n, resource("$id", defs="components")) for n in (0, 7)),
    *(draft(3, inline_resource(keyword)) for keyword in ("id", "$id")),
    *(draft(n, as_all_of(inline_resource(k))) for n in (0, 4, 7) for k in ("id", "$id")),
    *(
        draft(n, as_all_of(inline_resource("$id", **{"$ref": "#/definitions/x"})))
        for n in (7, 2020)
    ),
    draft(4, resource("id", uri="#anchor")),
    draft(7, resource("$id", uri="#/definitions/inner")),
    resource("$id") | {"$ref": "#/definitions%2Finner%2fdefinitions/y"},
    {"$ref": "#/$defs/%7E01%25~1%C3%A9", "$defs": {"~1%/é": NULL, "/%/é": STRING}},
    {"anyOf": [draft(4, {"id": "http://example.com/a", "minimum": 1, "exclusiveMinimum": True})]},
    {"type": "string", "nullable": True},
    draft(3, {"divisibleBy": 2}),
    {"minContains": 2, "then": False, "minimum": 1},
]


@pytest.mark.parametrize("schema", ENFORCED, ids=dump)
def test_the_declared_draft_is_enforced(guard, schema):
    check_agreement(guard(schema), judge_of(schema))


TYPED_REFERENCES = {
    "oneOf": [{"$ref": "#/definitions/any", "type": name} for name in ("null", "string")],
    "definitions": {"any": {}},
}
CONSTANTS = {"oneOf": [{"const": 1}, {"const": 2}]}
MARKED = {"oneOf": [pair({"enum": [n], "required": True}, {}) for n in (1, 2)]}

REFUSED = [
    *((draft(n, {"disallow": "string"}), "disallow") for n in (0, 3)),
    (draft(3, {"type": ["null", INTEGER]}), "type is not supported with a schema"),
    *(
        (draft(n, {"prefixItems": [STRING], "items": items}), "prefixItems")
        for n in (4, 7, 2019)
        for items in (INTEGER, False)
    ),
    ({"items": draft(7, {"prefixItems": [STRING], "items": INTEGER})}, "#/items: prefixItems"),
    ({"contentMediaType": "application/json"}, "contentMediaType"),
    ({"$schema": "http://json-schema.org/draft-02/schema#"}, "draft-02"),
    ({"items": {"$schema": "https://example.com/meta"}}, '#/items: $schema "https://example.com'),
]


@pytest.mark.parametrize(
    "schema",
    [
        *(draft(n, TYPED_REFERENCES) for n in (4, 6, 7)),
        draft(4, CONSTANTS),
        draft(4, {"$ref": "#/definitions/a", "definitions": {"a": CONSTANTS}}),
        {"oneOf": [{"extends": NULL}, {"extends": STRING}]},
        {"oneOf": [STRING | {"format": name} for name in ("ipv4", "ipv6")]},
    ],
    ids=dump,
)
def test_what_a_validator_may_ignore_tells_no_branches_apart(build_dir, schema):
    check_refusal(build_dir, schema, EMPTY, "oneOf", "keyword of its draft")


@pytest.mark.parametrize(("schema", "words"), REFUSED, ids=dump)
def test_what_is_not_enforced_is_refused_by_name(build_dir, schema, words):
    check_refusal(build_dir, schema, UNSUPPORTED, words)


@pytest.mark.parametrize(
    "schema", [draft(6, CONSTANTS), draft(2019, TYPED_REFERENCES), TYPED_REFERENCES], ids=dump
)
def test_later_drafts_tell_those_branches_apart(guard, schema):
    check_agreement(guard(schema), judge_of(schema))


def test_a_mark_of_draft_3_does_not_fail_a_branch(guard):
    texts = [dump(value) for value in ({}, {"a": 1}, {"a": 2}, {"a": 3})]
    assert guard(MARKED).accepted(texts) == texts[1:3]


def test_a_reference_does_not_leave_its_resource(build_dir):
    schema = resource("$id")
    del schema["definitions"]["inner"]["definitions"]["x"]
    check_refusal(build_dir, schema, FORMAT, "points at nothing", "$id")


@pytest.mark.parametrize(
    "uri",
    [
        "http://json-schema.org/draft-04/schema",
        "https://json-schema.org/draft-04/schema#",
        "http://json-schema.org/draft-04/hyper-schema#",
        "http://iglucentral.com/schemas/com.snowplowanalytics.self-desc/schema/jsonschema/1-0-0#",
    ],
)
def test_spellings_of_a_dialect(guard, uri):
    schema = {"minimum": 1, "exclusiveMinimum": True}
    check_agreement(guard({"$schema": uri, **schema}), judge_of(draft(4, schema)))


@pytest.mark.parametrize("declared", [{}, {"$schema": "http://json-schema.org/schema#"}])
def test_draft_3_is_heeded_where_no_draft_is_declared(guard, declared):
    schema = {"extends": pair(INTEGER | {"required": True}, {})}
    check_agreement(guard(declared | schema), judge_of(draft(3, schema)))


@pytest.mark.parametrize("number", [3, 4, 6])
def test_a_whole_real_is_an_integer_from_draft_6(guard, number):
    schema = draft(number, {"type": "integer", "enum": [1.0, 20.0, 1e23]})
    judge = judge_of(schema)
    values = [check_text(judge, text) for text in guard(schema).random_texts(40)]
    assert set(values) == ({1, 20, 1e23} if number == 6 else {1, 20})


def test_base64(guard):
    def is_canonical(text):
        try:
            return base64.b64encode(base64.b64decode(text, validate=True)).decode() == text
        except ValueError:
            return False

    texts = ["".join(row) for n in range(6) for row in itertools.product("AB8w/=-", repeat=n)]
    subject = guard({"type": "string", "contentEncoding": "base64"})
    assert subject.accepted([dump(t) for t in texts]) == [dump(t) for t in texts if is_canonical(t)]


def random_schema(rng, depth, may_have_id=True):
    """A mixture of the keywords whose meaning depends on the draft."""

    def part():
        return random_schema(rng, depth - 1)

    def parts():
        return [part() for _ in range(rng.randint(1, 2))]

    leaves = {
        "type": lambda: rng.choice(["null", "integer", "number", "string", "array", "object"]),
        "const": lambda: rng.choice(VALUES),
        "enum": lambda: [*rng.sample(VALUES, 2), 2.0],
        "minimum": lambda: rng.randrange(3),
        "exclusiveMinimum": lambda: rng.choice([1, 2]),
        "format": lambda: "time",
        "required": lambda: [rng.choice("ab")],
        "$ref": lambda: "#/definitions/x",
    }
    branches = {
        "properties": lambda: {name: part() for name in rng.sample("ab", rng.randint(1, 2))},
        **dict.fromkeys(["items", "additionalProperties"], part),
        **dict.fromkeys(["allOf", "anyOf", "prefixItems", "extends"], parts),
        # jsonschema overlooks a branch's id when it looks for a second branch that fits.
        "oneOf": lambda: [part(), random_schema(rng, depth - 1, may_have_id=False)],
    }
    makers = leaves | branches if depth else leaves
    schema = {name: makers[name]() for name in rng.sample(list(makers), rng.randint(1, 3))}
    if depth == 2 or (may_have_id and rng.random() < 0.2):
        uri = f"http://example.com/{rng.getrandbits(32)}"
        schema |= dict.fromkeys(rng.sample(["id", "$id"], rng.randint(1, 2)), uri)
        schema["definitions"] = {"x": {"type": leaves["type"]()}}
    return schema


@pytest.mark.parametrize("number", [0, 4, 7, 2019, 2020])
def test_random_schemas(guard, number):
    rng = random.Random(number)
    count, compiled = 1000 if FULL else 40, 0
    for _ in range(count):
        schema = draft(number, random_schema(rng, 2))
        subject, judge = guard(schema, max_depth=1), judge_of(schema)
        try:
            texts = subject.accepted([dump(value) for value in VALUES]) + subject.random_texts(5)
        except Refused:
            continue
        compiled += 1
        for text in texts:
            assert judge.is_valid(json.loads(text)), (schema, text)
    assert compiled > count / 3
