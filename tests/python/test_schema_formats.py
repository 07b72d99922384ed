"""JSON Schema guards: the strings of each format, judged by Pydantic and by the RFCs."""

import datetime
import decimal
import fractions
import ipaddress
import json
import pathlib
import re
import warnings
from typing import Annotated

import pydantic
import pytest
from pydantic import Field, TypeAdapter
from schema_tools import FULL, Guard, dump

WALKS = 1000 if FULL else 40

# A type, strings that it takes, and strings that it does not.
TYPES = [
    (
        pydantic.HttpUrl,
        ["https://example.org:8080/a/b%20c?q=1&r#top"],
        ["ftp://a.b", "example.org"],
    ),
    (datetime.timedelta, ["P3DT4H", "PT1H30M5S", "P2W", "P1Y2M"], ["P", "P1H"]),
    (ipaddress.IPv4Address, ["0.0.0.0", "192.168.1.255"], ["1.2.3", "1.2.3.256", "01.2.3.4"]),
    (
        ipaddress.IPv6Address,
        ["::", "::1", "fe80::", "1:2:3:4:5:6:7:8", "1:2:3::6:7:8", "::ffff:1.2.3.4"],
        [":", "1::2::3", "1:2:3:4::5:6:7:8", "12345::"],
    ),
    (pydantic.IPvAnyAddress, ["10.0.0.1", "2001:db8::1"], ["10.0.0.1/8"]),
    (pydantic.IPvAnyInterface, ["10.0.0.1/8", "2001:db8::1/64"], ["10.0.0.1/33", "::1/129"]),
    (pydantic.IPvAnyNetwork, ["172.16.0.0/12", "10.1.2.0/24", "2001:db8::/32"], ["10.0.0.1/24"]),
    (pydantic.Base64Bytes, ["", "YQ==", "a+/z"], ["YQ="]),
    (pydantic.Base64UrlBytes, ["a-_z"], ["a"]),
    (pydantic.UUID1, ["123e4567-e89b-12d3-a456-426614174000"], ["123e4567-e89b-42d3-a456-4266"]),
    (pydantic.UUID7, ["123e4567-e89b-72d3-a456-426614174000"], []),
    (re.Pattern, [r"^(?:[a-z0-9_-]+\.)*\d{2,10}|x?$"], ["(", "a**", "[z-a]", "\\"]),
    (fractions.Fraction, ["-3/4", "1.5"], ["1/0"]),
    (bytes, ["any text"], []),
    (pathlib.Path, ["/var/log/a b.txt"], []),
    (pydantic.SecretStr, ["hunter2"], []),
]


@pytest.mark.parametrize(("kind", "valid", "invalid"), TYPES, ids=lambda row: str(row)[:40])
def test_pydantic_takes_all_that_the_guard_allows(build_dir, kind, valid, invalid):
    adapter = TypeAdapter(kind)
    subject = Guard(build_dir, adapter.json_schema() | {"type": "string"})
    assert subject.accepted([*map(dump, valid + invalid)]) == [*map(dump, valid)]
    for text in invalid:
        with pytest.raises((ValueError, ZeroDivisionError)):
            adapter.validate_json(dump(text))
    with warnings.catch_warnings(action="ignore"):  # of sets in a regex that may nest one day
        for text in [*map(dump, valid), *subject.random_texts(WALKS)]:
            adapter.validate_json(text)


# Examples from the RFCs, and strings that break their grammars.
LABEL = "a" * 63
EXAMPLES = {
    "email": (
        ["joe.bloggs@example.com", "te~st+1@mail.example.org", "a" * 64 + "@b.cd"],
        ["joe", "joe@", ".a@b.cd", "a..b@c.de", "a@b=c.de", "a" * 65 + "@b.cd", "a@-b.cd"],
    ),
    "hostname": (
        ["www.example.com", "1host", "a-b", "a--b", f"{LABEL}.com"],
        ["", ".", "-a", "a-", "a_b", "xn--x", f"a{LABEL}.com", ".".join([LABEL] * 4)],
    ),
    "uri": (
        [
            *("ftp://ftp.is.co.za/rfc/rfc1808.txt", "ldap://[2001:db8::7]/c=GB?objectClass?one"),
            *("mailto:John.Doe@example.com", "tel:+1-816-555-1212", "telnet://192.0.2.16:80/"),
            *("urn:oasis:names:specification:docbook:dtd:xml:4.1.2", "file:///etc/hosts"),
        ],
        ["", "//a.b/c", "/abc", "abc", "http://a b", "http://a/%zz", "1a:b", "http://a/é"],
    ),
    "uri-reference": (["", "../g;x?y#s", "//g", "#s", "g:h"], ["\\\\a", "#a#b", "a b", "1a:b"]),
    "uri-template": (["/~{user}/{term:1}{?q,lang*}"], ["/{term", "{}", "{a:0}"]),
    "json-pointer": (["", "/", "/a~1b/0", "/m~0n", "/ é"], ["a", "/~", "/~2", "#/a"]),
    "relative-json-pointer": (["0", "1/0", "2#"], ["", "/a", "01", "-1", "0##"]),
    "byte": (["", "Zm9vYg=="], ["Zm9vYg", "Zm9v Yg=="]),
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples(build_dir, name):
    valid, invalid = ([*map(dump, texts)] for texts in EXAMPLES[name])
    assert Guard(build_dir, {"format": name}).accepted(valid + invalid) == valid


def test_a_format_that_nothing_asserts_is_an_annotation(build_dir):
    assert Guard(build_dir, {"format": "topic"}).accepted(['"a b"']) == ['"a b"']


def test_a_format_filters_an_enum(build_dir):
    values = ["2024-02-29", "2023-02-29", "on 2024-02-29"]
    subject = Guard(build_dir, {"format": "date", "enum": values})
    assert subject.accepted([*map(dump, values)]) == [dump(values[0])]


@pytest.mark.parametrize(
    "annotation",
    [
        Annotated[
            pydantic.NaiveDatetime,
            pydantic.WithJsonSchema(
                {"type": "string", "pattern": r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d$"}
            ),
        ],
        Annotated[
            dict[int, None], Field(json_schema_extra={"propertyNames": {"pattern": r"^-?\d+$"}})
        ],
    ],
    ids=["naive", "keys"],
)
def test_annotations_put_in_what_pydantic_leaves_out(build_dir, annotation):
    adapter = TypeAdapter(annotation)
    texts = ['"2024-02-29T12:00:00"', '"2024-02-29T12:00:00Z"', '{"-1": null}', '{"a": null}']
    [text] = Guard(build_dir, adapter.json_schema()).accepted(texts)
    adapter.validate_json(text)


def test_formats_go_with_lengths_and_patterns(build_dir):
    schema = {"type": "string", "format": "email", "maxLength": 12, "pattern": r"\.org$"}
    for text in Guard(build_dir, schema).random_texts(WALKS):
        assert re.fullmatch(r"(?=.{,12}$).+@.+\.org", json.loads(text))


@pytest.mark.parametrize(
    ("annotation", "valid", "invalid"),
    [
        (Annotated[int, Field(multiple_of=5, ge=0)], "15", "16"),
        (Annotated[float, Field(multiple_of=0.01, gt=0, lt=1000)], "19.99", "19.995"),
        (Annotated[int | float, Field(multiple_of=2)], "4", "5"),
        (set[str], '["a", "b"]', None),
        (frozenset[int], "[1, 10, -1]", None),
        (Annotated[set[str], Field(min_length=2)], '["a", "b"]', '["a", "a"]'),
        (Annotated[dict[str, int], Field(min_length=2)], '{"x": 1, "y": 2}', '{"x": 1}'),
        (dict[Annotated[str, Field(pattern="^k")], int], '{"k1": 1, "k2": 2}', '{"a": 1}'),
    ],
    ids=lambda row: str(row)[:40],
)
def test_pydantics_constraints(build_dir, annotation, valid, invalid):
    adapter = TypeAdapter(annotation)
    subject = Guard(build_dir, adapter.json_schema())
    assert subject.accepted([valid, invalid or "{"]) == [valid]
    for text in [valid, *subject.random_texts(WALKS)]:
        value = json.loads(text)
        if isinstance(value, list):
            assert len(adapter.validate_json(text)) == len(value)
        else:
            adapter.validate_json(text)


def test_a_decimal_with_a_lookahead(build_dir):
    """Pydantic 2.12 writes this pattern for a Decimal's string."""
    schema = {"type": "string", "pattern": r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$"}
    subject = Guard(build_dir, schema)
    assert subject.accepted(['"-1.50"', '"."', '""']) == ['"-1.50"']
    for text in subject.random_texts(WALKS):
        decimal.Decimal(json.loads(text))
