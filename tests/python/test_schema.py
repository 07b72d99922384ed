"""JSON Schema guards: what they generate is valid, and what is valid they accept."""

import datetime
import functools
import itertools
import json
import math
import random
import re
import uuid
from decimal import Decimal
from fractions import Fraction

import pytest
from schema_samples import SCHEMAS
from schema_tools import EMPTY, FULL, UNSUPPORTED, Guard, Refused, check_text, dump, validator


@pytest.fixture
def guard(build_dir):
    return functools.partial(Guard, build_dir)


def check_instances(guard, schema, values):
    """The guard agrees with jsonschema on values, of which some are valid and some are not."""
    judge = validator(schema)
    valid = [dump(value) for value in values if judge.is_valid(value)]
    assert 0 < len(valid) < len(values)
    assert guard(schema).accepted([dump(value) for value in values]) == valid


@pytest.mark.parametrize("name", SCHEMAS)
def test_random_texts_are_valid(guard, name):
    judge = validator(SCHEMAS[name])
    texts = guard(SCHEMAS[name]).random_texts(1000 if FULL else 50)
    for text in texts:
        check_text(judge, text)
    assert len(set(texts)) > 3


@pytest.mark.parametrize("max_spaces", [0, 1, 3])
def test_json_closes_when_a_space_always_ranks_first(guard, max_spaces):
    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
    text = guard(schema, max_spaces=max_spaces).greedy_text(b" ", 200)
    check_text(validator(schema), text, max_spaces)
    assert max(map(len, re.findall(" *", text))) == max_spaces


SCALARS = [None, True, False, 0, 1, 4, 5, 7, 9, 10, -3, 5.5, "", "a", "c", "no", "yes", "yellow"]
LISTS = [list(row) for n in range(6) for row in itertools.product([1, None, True], repeat=n)]


def objects(**options):
    """Each name in turn is absent, or has one of its values."""
    rows = itertools.product(*([..., *values] for values in options.values()))
    return [{k: v for k, v in zip(options, row, strict=True) if v is not ...} for row in rows]


INSTANCES = {
    "Person": objects(
        name=["", "é" * 12, "😀" * 13, 1], age=[-1, 0, 130, 131, 1.5], nickname=[None, "x", 0]
    ),
    "Palette": objects(
        main=["red", 'a "b"\\\n\x01é😀', 7, "7"], others=[[], [7] * 3, [7] * 4], mode=SCALARS
    ),
    "Codes": objects(
        zip=["12345", "12345-6789", "1234"],
        somewhere=["ab", 'é\nabb"', "a b", "xxxxxab"],
        quoted=['"\né', "\\é", "aaé"],
        classes=["a-b!?", "1-b!?"],
    ),
    "Tables": objects(
        counts=[{}, {"a": 1, "": 2}, {"a": "1"}],
        by_colour=[{"green": True, "red": False}, {"blue": True}],
        short=[dict.fromkeys(names) for names in ("", "a", "abc", "abcd", ["abc"])],
    ),
    "Open": objects(a=[1, "1"], ab=[True, 1], abc=[[{"a": None}]], b=[2.5]),
    "Closed": objects(first=[1, None], second=["x"], third=[None, 0], fourth=[1]),
    "Shelter": [
        {"pet": pet}
        for pet in objects(kind=["cat", "fish"], coat=["tabby", "red"])
        if "kind" in pet
    ]
    + [{"pet": {"kind": "puppy"}}],
    "types": SCALARS,
    "beside_any_of": objects(a=[6, 7, 9, 10], b=["x", 1]),
    "filtered_enum": [*SCALARS, [1], [9], [], {"a": 1}, {"b": 1}, {"b": 2}],
    "root_reference": [*LISTS, [[[None], []]], [[[1]]]],
    "one_of_types": SCALARS,
    "prefix": LISTS,
}


@pytest.mark.parametrize("name", INSTANCES)
def test_instances(guard, name):
    check_instances(guard, SCHEMAS[name], INSTANCES[name])


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"a": False, "b": {"minimum": 2, "maximum": 1, "type": "number"}}},
        {"items": False},
        {"prefixItems": [True, False]},
        {"anyOf": [False, {"enum": []}, {"type": "null"}]},
        {"properties": {"a": {}, "b": {}}, "propertyNames": {"pattern": "b"}},
        {"properties": {"a": {}, "b": {}}, "minProperties": 1, "maxProperties": 2},
        {"required": ["b"], "additionalProperties": {"type": "integer"}},
        {"const": {"a": [1, None]}, "enum": [{"a": [1]}, {"a": [1, None]}]},
        {"allOf": [{"enum": [0, 1, True, "a"]}, {"enum": [False, 1, "a", "c"]}]},
        {"minItems": 3, "uniqueItems": False},
    ],
    ids=dump,
)
def test_impossible_parts_are_left_out(guard, schema):
    values = [*SCALARS, *LISTS[:40], *objects(a=[1, [1], [1, None]]), *objects(b=[1, None])]
    check_instances(guard, schema, values)


def random_schema(rng, depth):
    """A mixture of keywords, which often conflict."""

    def part():
        return random_schema(rng, depth - 1)

    def parts():
        return [part() for _ in range(rng.randint(1, 3))]

    def some(values):
        return rng.sample(values, rng.randint(1, 3))

    if depth < 0 or rng.random() < 0.05:
        return rng.random() < 0.8
    types = ["null", "boolean", "integer", "number", "string", "array", "object"]
    makers = {
        "type": lambda: some(types),
        "const": lambda: rng.choice(VALUES),
        "enum": lambda: some(VALUES) + some(SCALARS),
        "pattern": lambda: rng.choice(["a", "^$", "^[a-c]*$", "s$", "^.e"]),
        "required": lambda: some(["a", "b", "c"]),
        "properties": lambda: {name: part() for name in some(["a", "b", "c"])},
        **dict.fromkeys(["items", "additionalProperties", "propertyNames"], part),
        **dict.fromkeys(["allOf", "anyOf", "oneOf", "prefixItems"], parts),
        **dict.fromkeys(RELATIONS, lambda: rng.choice([0, 1, 4.5, 7])),
        **dict.fromkeys(COUNTS, lambda: rng.randrange(4)),
    }
    keywords = rng.sample(list(makers), rng.randrange(6)) + ["type"] * rng.randrange(2)
    return {keyword: makers[keyword]() for keyword in keywords}


COUNTS = [end + what for end in ("min", "max") for what in ("Length", "Items", "Properties")]
VALUES = [*SCALARS, *LISTS[:13], *objects(a=[1, "a"], b=[None, [1]])]


def test_random_schemas(guard):
    rng = random.Random(0)
    count, compiled = 3000 if FULL else 100, 0
    for _ in range(count):
        schema = random_schema(rng, 2)
        judge, subject = validator(schema), guard(schema, max_depth=2)
        try:
            accepted = subject.accepted([dump(value) for value in VALUES])
        except Refused as refusal:
            if refusal.status == UNSUPPORTED and ": minProperties" in str(refusal):
                continue
            if refusal.status != EMPTY:
                raise
            accepted = []
        for value in SCALARS:
            assert (dump(value) in accepted) == judge.is_valid(value), (schema, value)
        if accepted:
            compiled += 1
            for text in accepted + subject.random_texts(10):
                check_text(judge, text)
    assert compiled > count / 2


def test_other_names_never_repeat_a_declared_one(guard):
    declared = ["a", "ab", "", "é", "\n", "/"]
    schema = {"properties": {name: {"type": "null"} for name in declared}}
    schema["additionalProperties"] = {"type": "integer"}
    disguised = [r'"\u0061"', r'"\u00e9"', r'"\u000a"', r'"\/"']
    fresh = [dump(name) for name in ("b", "aa", "abc", "è", "\r", "éa")]
    names = [*map(dump, declared), *disguised, *fresh]
    texts = [f'{{"a":null,{name}:1}}' for name in names]
    assert guard(schema).accepted(texts) == texts[-len(fresh) :]


def test_strings(guard):
    def is_one_character(text):
        try:
            return len(json.loads(text.decode()).encode().decode()) == 1
        except ValueError:
            return False

    units = ["0000", "001F", "00e9", "d7ff", "D800", "dbff", "dc00", "DFFF", "e000", "12g4"]
    bodies = [bytes([byte]) for byte in range(256)] + [b"\\" + bytes([byte]) for byte in range(128)]
    bodies += [f"\\u{unit}".encode() for unit in units]
    bodies += [f"\\u{a}\\u{b}".encode() for a in units for b in units]
    edges = [0x7F, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC0]
    for lead, size in itertools.product([0xC0, 0xC2, 0xE0, 0xED, 0xEF, 0xF0, 0xF4, 0xF5], range(3)):
        bodies += [bytes([lead, second]) + b"\x80" * size for second in edges]
    texts = [b'"' + body + b'"' for body in bodies]
    one = guard({"type": "string", "minLength": 1, "maxLength": 1})
    assert one.accepted(texts) == list(filter(is_one_character, texts))
    check_instances(guard, {"pattern": "^[^b]$"}, [chr(code) for code in range(300)])


def test_dates(guard):
    def exists(text):
        try:
            return datetime.date.fromisoformat(text)
        except ValueError:
            return None

    days = [f"{y}-{m:02}-{d:02}" for y in (1900, 2024) for m in range(14) for d in range(33)]
    days += [f"{year:04}-02-{day}" for year in range(10000) for day in (28, 29)]
    dates = guard({"type": "string", "format": "date"})
    assert dates.accepted([dump(day) for day in days]) == [dump(d) for d in days if exists(d)]


def test_other_formats(guard):
    clocks = ["00:00:00", "23:59:59", "24:00:00", "12:60:00", "12:00:60", "1:00:00", "12:00"]
    zones = ["Z", "+23:59", "-00:30", "+24:00", "+01", ""]
    times = ["".join(parts) for parts in itertools.product(clocks, ["", ".", ".123456"], zones)]
    check_instances(guard, {"format": "time"}, times)
    check_instances(guard, {"format": "time", "minLength": 10, "maxLength": 16}, times)
    stamps = [day + time for day in ("2024-02-29T", "2023-02-29T", "2024-02-29") for time in times]
    check_instances(guard, {"format": "date-time"}, stamps)
    one = "123e4567-E89B-12d3-a456-426614174000"
    check_instances(guard, {"format": "uuid"}, [one, one[1:], one[:-1] + "g", one.replace("-", "")])


def test_uuid4(guard):
    """jsonschema does not know this format, and passes any string."""
    digits = "0123456789abcdef"
    texts = [f"123e4567-e89b-{v}2d3-{w}456-426614174000" for v in digits for w in digits]
    valid = [dump(text) for text in texts if uuid.UUID(text).version == 4]
    assert guard({"format": "uuid4"}).accepted([dump(text) for text in texts]) == valid


def test_depth(guard):
    texts = ["[" * n + "]" * n for n in range(1, 8)]
    assert guard({}, max_depth=3).accepted(texts) == texts[:3]
    assert (
        guard({"type": "array", "items": {"$ref": "#"}}, max_depth=3).accepted(texts) == texts[:4]
    )
    texts = ["[" * n + "]" * n for n in (12, 5000)]
    assert guard({}).accepted(texts) == texts


def test_byte_order_mark_and_line_ends(guard):
    assert guard(b'\xef\xbb\xbf{\r\n"const": 1\r\n}\r\n').accepted(["1", "2"]) == ["1"]


BOUNDS = """0 -0.0 1 -1 9 10 99 100 -128 255 0.1 0.3 0.30000000000000004 -0.5 2.5 9.99 -273.15 1e-7
1E+3 1e22 1e23 -1e23 1e-30 1e300 9007199254740993 9223372036854775807 -9223372036854775808
340282366920938463463374607431768211455 0.1234567890123456789012345 1.7976931348623157e308
-1.7976931348623157e308"""

RELATIONS = {
    "minimum": lambda value, bound: value >= bound,
    "maximum": lambda value, bound: value <= bound,
    "exclusiveMinimum": lambda value, bound: value > bound,
    "exclusiveMaximum": lambda value, bound: value < bound,
}


def in_bounds(text, bounds):
    """For a reader that is exact, one that has only doubles, and Python's."""
    return math.isfinite(float(text)) and all(
        RELATIONS[keyword](read(text), read(bound))
        for keyword, bound in bounds.items()
        for read in (Fraction, float, json.loads)
    )


def near(bound, rng):
    """Numbers around a bound, within the digits that the guard always offers."""
    value = float(bound)
    steps = [value * rng.uniform(0, 2) + rng.choice([-1, 0, 1]) for _ in range(20)]
    reals = [value, math.nextafter(value, math.inf), math.nextafter(value, -math.inf), *steps]
    reals = [x for x in reals if 1e-300 < abs(x) < 2**53]
    whole = [int(Decimal(bound)) + step for step in (-10, -1, 0, 1, 10)] + [int(x) for x in reals]
    texts = [str(n) for n in whole if abs(n) < 2**53] + [repr(x) for x in reals]
    texts += [f"{x:.{rng.randrange(9)}{style}}" for x in reals for style in "eEf"]
    return [text for text in texts if float(text) or text[0] != "-"]


@pytest.mark.parametrize("kind", ["integer", "number"])
def test_bounds(guard, kind):
    rng = random.Random(kind)
    pairs = list(itertools.combinations_with_replacement(sorted(BOUNDS.split(), key=Fraction), 2))
    pairs += [pair for bound in BOUNDS.split() for pair in ((None, bound), (bound, None))]
    fitted = refused = 0
    for low, high in pairs * 2 if FULL else rng.sample(pairs, 40):
        keywords = [rng.choice([k for k in RELATIONS if end in k]) for end in ("inimum", "aximum")]
        bounds = {k: bound for k, bound in zip(keywords, (low, high), strict=True) if bound}
        members = "".join(f', "{keyword}": {bound}' for keyword, bound in bounds.items())
        numbers = guard(f'{{"type": "{kind}"{members}}}'.encode())
        texts = [text for bound in bounds.values() for text in near(bound, rng)]
        texts += [bound for bound in bounds.values() if bound.lstrip("-").isdigit()]
        fitting = [text for text in texts if in_bounds(text, bounds)]
        if kind == "integer":
            fitting = [text for text in fitting if isinstance(json.loads(text), int)]
        try:
            accepted, generated = numbers.accepted(texts), numbers.random_texts(25)
        except Refused as refusal:
            accepted, generated = [], []
            if refusal.status != EMPTY:
                raise
        assert accepted == fitting, bounds
        assert [text for text in generated if not in_bounds(text, bounds)] == [], bounds
        fitted += len(fitting)
        refused += len(texts) - len(fitting)
    assert min(fitted, refused) > 200


@pytest.mark.parametrize(
    ("bounds", "text"),
    [
        ({"maximum": "1e23"}, "100000000000000000000000"),
        ({"minimum": "9007199254740993"}, "9007199254740993.0"),
        ({"exclusiveMinimum": "9007199254740992"}, "9007199254740993"),
        ({"exclusiveMaximum": "1"}, "0.99999999999999999999"),
        ({"exclusiveMinimum": "0"}, "1e-400"),
        ({"minimum": "0"}, "9e308"),
    ],
)
def test_rounding_does_not_cross_a_bound(guard, bounds, text):
    [(keyword, bound)] = bounds.items()
    assert RELATIONS[keyword](Fraction(text), Fraction(bound))
    assert not in_bounds(text, bounds)
    assert guard(f'{{"{keyword}": {bound}}}'.encode()).accepted([text, "null"]) == ["null"]


def test_numbers_follow_the_grammar(guard):
    def parses(text):
        try:
            json.loads(text)
        except ValueError:
            return False
        return True

    def is_offered(text):
        """An exponent follows a mantissa from 1 to 10, and is written as %d or %e writes it."""
        mantissa, _, exponent = text.partition("e")
        if not exponent:
            return True
        spellings = [format(int(exponent), style) for style in ("d", "+d", "02d", "+03d")]
        return 1 <= abs(float(mantissa)) < 10 and exponent in spellings

    texts = ["".join(row) for n in range(1, 6) for row in itertools.product("-+.e01", repeat=n)]
    numbers = [text for text in texts if parses(text) and is_offered(text)]
    assert {"0", "-0", "10.01", "-1e-1", "1.1e0", "1e+01"} <= set(numbers)
    assert guard({"type": "number"}).accepted(texts) == numbers


def test_literal_numbers_keep_their_digits(guard):
    texts = ["12345678901234567890123", "0.1000000000000000000001", "1E2"]
    schema = f'{{"enum": [{",".join(texts)}]}}'.encode()
    assert guard(schema).accepted([*texts, "0.1"]) == texts
