"""A schema guard's output: its white space, its names, and which texts count as one value."""

import functools
import itertools
import json
import math
import random

import pytest
from schema_tools import FULL, Guard, Refused, check_text, dump, validator


@pytest.fixture
def guard(build_dir):
    return functools.partial(Guard, build_dir)


NESTED = {"a": [1, {"b": [], "c": ["x\n y", None]}], "d": {}}


@pytest.mark.parametrize("schema", [{}, {"const": NESTED}], ids=["any", "const"])
def test_lines_may_break_unless_spaces_are_given(guard, schema):
    lines = [json.dumps(NESTED, indent=indent) for indent in (0, 2, 4, 10, "\t")]
    flat = [json.dumps(NESTED), json.dumps(NESTED, separators=",:")]
    assert guard(schema).accepted(lines + flat) == lines + flat
    assert guard(schema, max_spaces=1).accepted(lines + flat) == flat


def test_white_space_is_bounded(guard):
    good = ["", " ", "\n", "\n \t", "\n" + " " * 40, "\n" + "\t" * 40]
    bad = ["  ", "\t", " \n", "\n\n", "\n \n", "\r\n", "\n" + " " * 41, "\n" + " \t" * 21]
    for form in ("[%s1]", "[1%s]", "[%s]", '{"a"%s:1}', '{"a":%s1}', "[1,%s2]"):
        assert guard({}).accepted([form % gap for gap in good + bad]) == [form % g for g in good]
    assert guard({}).accepted(["\n1", "1\n", '"\n"', '" \t"', "[1\n2]"]) == []


@pytest.mark.parametrize("token", [b"\n", b"\t", b"\n    ", b" " * 19])
def test_json_closes_when_white_space_always_ranks_first(guard, token):
    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
    check_text(validator(schema), guard(schema).greedy_text(token, 1000))


def map_of(names, values=None, **rest):
    values = {"const": 1} if values is None else values
    return {"type": "object", "propertyNames": names, "additionalProperties": values, **rest}


def has_repeats(text):
    repeats = []
    json.loads(text, object_pairs_hook=lambda pairs: repeats.append(len(dict(pairs)) < len(pairs)))
    return any(repeats)


def test_the_fruit_comes_once(guard):
    fruit = guard(map_of({"enum": ["apples", "pears"]}, {"type": "integer"}))
    once = '{"apples": 3, "pears": 4}'
    assert fruit.accepted([once, '{"apples": 3, "pears": 4, "pears": 9}']) == [once]


SPELLINGS = r"""a \u0061 A ab a\u0062 é \u00e9 \u00E9 e\u0301 è 😀 \ud83d\ude00 \uD83D\uDE01 / \/
\n \u000a n \\n \" \u0022 \\ \u005c \u0000 a\u0000 日 \u65e5 \uffff \u007f , a,b }"""


@pytest.mark.parametrize(
    "schema", [{}, True, {"type": "object"}, map_of({"maxLength": 3})], ids=dump
)
def test_names_differ_once_they_are_unescaped(guard, schema):
    pairs = itertools.product(["", *SPELLINGS.split()], repeat=2)
    texts = [f'{{"{first}":1,"x":1,\n"{last}":1}}' for first, last in pairs]
    assert guard(schema).accepted(texts) == [text for text in texts if not has_repeats(text)]


def test_each_object_has_its_own_names(guard):
    forms = ['{"?":{"?":1,"?":1},"?":{"?":"?"}}', '[{"?":["?","?"]},{"?":[{"?":1}],"?":1}]']
    texts = [
        form.replace("?", "%s") % names
        for form in forms
        for names in itertools.product("ab", repeat=form.count("?"))
    ]
    assert guard({}).accepted(texts) == [text for text in texts if not has_repeats(text)]


ONE = {"const": 1}
SHORT = {"pattern": "^[ab]{0,2}$"}
FEW = {"enum": ["a", "ab", "abb", "b"]}


def set_of(items, **rest):
    return {"type": "array", "items": items, "uniqueItems": True, **rest}


MAPS = {
    "set": set_of({"type": "string"} | SHORT),
    "set_of_integers": set_of({"type": "integer", "minimum": -1, "maximum": 111}),
    "long_enum": set_of({"enum": [*FEW["enum"], "", "1", "11", 1, 11, 111]}, maxItems=9),
    "sets": {"type": "array", "items": set_of({"type": "integer"}, minItems=1), "minItems": 2},
    "set_with_least": set_of({"type": "string", "pattern": "^[ab1]{1,2}$"}, minItems=3),
    "integers_with_least": set_of({"type": "integer", "minimum": 0, "maximum": 12}, minItems=3),
    "map_with_least": map_of({"pattern": "^[ab1]{1,2}$"}, minProperties=3),
    "set_or_list": {"anyOf": [set_of(SHORT | {"type": "string"}), {"items": FEW, "maxItems": 3}]},
    "any": {},
    "enum": map_of(FEW),
    "one_name": map_of({"const": "ab"}, minProperties=1),
    "pattern": map_of(SHORT),
    "endless": map_of({"pattern": "^a*$"}),
    "no_length": map_of({"maxLength": 0}),
    "length": map_of({"minLength": 1, "maxLength": 1}),
    "counted": map_of(FEW, minProperties=1, maxProperties=3),
    "optional": map_of(FEW, properties={"ab": ONE}, minProperties=1),
    "required": map_of(SHORT, properties={"b": ONE}, required=["a", "ab"], minProperties=2),
    "nested": map_of({"enum": ["a", "b"]}, map_of({"enum": ["a", "b"]}, minProperties=1)),
    "list": {"type": "array", "items": map_of({"enum": ["a", "b"]}), "minItems": 2},
    "union": {
        "anyOf": [
            map_of({"enum": ["a", "b"]}),
            map_of({"enum": ["a", "abb"]}, minProperties=1),
            map_of(FEW, False, properties={"a": ONE, "ab": ONE}, required=["a", "ab"]),
        ]
    },
}

BYTES = [bytes([byte]) for byte in b'{}[]":,012ab']
MERGES = b"""{" ": ":1 ":1, ":1," :1} ":1} ," ,"a ,"ab": 1," "a "a" "" ab bb b" a":1,"a a":1,"b":1,
1,"a":1} ,"":1} }," },{" },{"a":1, {"a":1,"a" ":{" }} }] "b":1}""".split()
MERGES += b'[" "] "," a","a ,1 ,1, 1,1 1] 11 ],[ ,1]'.split()
EXTRAS = rb"\ \u \u00 \u0061 \u006 61 62 6 0 u \" \ud83d\ude00 \ud83d \ude00".split()
EXTRAS += [b" ", b"\n", b'\n "', b', "', b"\t\t", "😀".encode(), b"\xf0\x9f", b"\x98\x80"]


@pytest.mark.parametrize("name", MAPS)
def test_random_texts_close_and_repeat_no_name(guard, name):
    """With so few tokens, most names would repeat. Some vocabularies lack single bytes."""
    rng, judge, sizes = random.Random(name), validator(MAPS[name]), set()
    for turn in range(300 if FULL else 12):
        tokens = rng.sample(BYTES, len(BYTES) - turn % 3) + rng.sample(MERGES + EXTRAS, 35)
        try:
            texts = guard(MAPS[name], tokens=tokens + [b","] * (turn % 4)).random_texts(60)
        except Refused as refusal:
            assert turn % 3, refusal  # noqa: PT017
            continue
        sizes |= {len(dump(check_text(judge, text))) for text in texts}
    assert len(sizes) > 1 or name == "one_name"


FORMATS = ("date", "time", "date-time", "duration", "uuid", "uuid4", "email", "uri", "ipv4", "ipv6")
RANGES = ((10, 99), (1900, 2100), (-20, -15), (-3, 2), (6.5, 12.5))


@pytest.mark.parametrize(
    "items",
    [
        *({"type": "string", "format": name} for name in FORMATS),
        *({"type": "integer", "minimum": low, "maximum": high} for low, high in RANGES),
    ],
    ids=dump,
)
def test_a_set_of_formatted_or_bounded_items_may_have_a_least_size(guard, items):
    schema = set_of(items, minItems=6)
    for text in guard(schema).random_texts(5):
        check_text(validator(schema), text)


@pytest.mark.parametrize("name", ["any", "pattern", "length", "union"])
def test_the_cache_changes_no_text(guard, name):
    make = functools.partial(guard, MAPS[name], max_depth=2, tokens=BYTES + MERGES + EXTRAS)
    assert make(cache=0).random_texts(20) == make().random_texts(20)


def fewest_tokens(text, tokens):
    counts = [0]
    for end in range(1, len(text) + 1):
        ways = [counts[end - len(token)] for token in tokens if text.endswith(token, 0, end)]
        counts.append(1 + min(ways, default=math.inf))
    return counts[-1]


@pytest.mark.parametrize("name", ["enum", "one_name", "pattern", "counted", "no_length"])
def test_the_masks_lead_to_all_the_maps_that_fit_the_budget(guard, name):
    """The budget does not count on a token that goes past the end of a name or a value."""
    rng, judge = random.Random(name), validator(MAPS[name])
    names = ["", "a", "b", "aa", "ab", "ba", "bb", "abb"]
    maps = [
        dict.fromkeys(row, 1) for size in range(5) for row in itertools.permutations(names, size)
    ]
    valid = [json.dumps(value, separators=",:") for value in maps if judge.is_valid(value)]
    merges = b'{" ": ":1 :1} ":1} ," ,"a 1," "a "a" "" ab bb b" abb'.split()
    for budget in range(1, 15 if FULL else 13):
        tokens = BYTES + rng.sample(merges, 5)
        inside = [token for token in tokens if len(token) == 1 or not {*token} & {*b"{:,}"}]
        sure, fitting = (
            {text for text in valid if fewest_tokens(text.encode(), some) <= budget}
            for some in (inside, tokens)
        )
        assert sure <= guard(MAPS[name], max_spaces=0, tokens=tokens).all_texts(budget) <= fitting


def test_a_map_can_use_up_its_names(guard):
    tokens = [b'{"', b'"', b":", b",", b"}", *(b"%d" % digit for digit in range(10))]
    digits = guard(map_of({"pattern": "^[0-9]{4}$"}), tokens=tokens)
    assert len(json.loads(digits.greedy_text(b",", 10**6))) == 10000


def test_a_long_name_may_be_a_prefix(guard):
    long = "a" * 200000
    texts = [f'{{"{long}":1,"{long}{end}":1}}' for end in ("", "b")]
    assert guard(map_of({"enum": [long, long + "b"]})).accepted(texts) == texts[1:]


NUMBERS = """0 -0 0.0 -0.0 1 1.0 1.00 1e0 1E+0 1.00000000000000000001 -1 10 1e1 1.0e1 0.1 1e-1
0.10 0.10000000000000000001 0.3 0.30000000000000004 100 1e2 9007199254740992 9007199254740992.0
9007199254740993 9007199254740993.0 10000000000000000 1e16 -1e16 -10000000000000000 1e300"""
OTHERS = """true false null [] {} [[]] [{}] [[],[]] [[[]]] [1,2] [2,1] [12] [[1],2] [1,[2]] [[1,2]]
["a","b"] ["ab"] ["a",1] {"a":1} {"\\u0061":1.0} {"a":"a"} {"a":1,"b":2} {"b":2,"a":1}
{"a":2,"b":1} {"a":{"b":2}} {"b":{"a":2}} {"a":{},"b":2} {"a":{"x":1,"y":2}} [true] [null]
{"a":{"y":2,"x":1}} {"a":"b"} {"b":"a"} {"a":"a","b":"b"} {"a":"b","b":"a"}"""
TEXTS = [
    *NUMBERS.split(),
    *(f"[{number}]" for number in NUMBERS.split()),
    *(f'"{spelling}"' for spelling in ["", "1", "true", " a", "a ", *SPELLINGS.split()]),
    *OTHERS.split(),
    *('{ "a" : 1 }', '{\n  "a": 1\n}', "[ 1 ,\n2 ]", "[ ]"),
]


def test_texts_have_the_same_hash_if_their_values_are_equal(guard):
    def value(text):
        """Python's, but for its 1 == True."""
        return json.loads(text.replace("true", "[[[[0]]]]").replace("false", "[[[[1]]]]"))

    hashed = zip(TEXTS, guard({}).hashes(TEXTS), strict=True)
    for (first, one), (second, other) in itertools.combinations(hashed, 2):
        assert (one == other) == (value(first) == value(second)), (first, second)


def test_prefixes_have_the_same_hash_if_they_can_go_on_alike(guard):
    alike = [
        ['{"a":', '{\n  "\\u0061" : '],
        ['[1.0,"é', '[ 1, "\\u00e9'],
        ['["\\u00E', '["\\u00e'],
        ['{"a":1,"b":2,"c":[', '{"b":2,"a":1,"c":['],
        ["[1 ", "[1.0\n"],
    ]
    for group in alike:
        assert len(set(guard({}).hashes(group))) == 1, group
    whole = ['{"a":[-1.0e1,true,"\\ud83d\\ude00\\n"],"b":{"":null}}', '[[false],1,"a",{"a":"a"}]']
    unlike = {text[:size] for text in whole for size in range(len(text) + 1)} | {
        "[1",
        "[1.0",
        "[1 ",
    }
    assert len(set(guard({}).hashes(unlike))) == len(unlike)
