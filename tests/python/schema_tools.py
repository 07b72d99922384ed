"""Runs tests/schema/driver.c, and judges its texts with jsonschema."""

import json
import math
import os
import re
import subprocess

from jsonschema import Draft202012Validator

FULL = bool(os.environ.get("LK_FULL"))
EMPTY, LIMIT, UNSUPPORTED, FORMAT = 3, 5, 6, 8

FORMATS = Draft202012Validator.FORMAT_CHECKER  # a plain FormatChecker() has draft 3's times
assert {"date", "time", "date-time", "uuid"} <= FORMATS.checkers.keys()

# Every byte, pieces that cross the parts of JSON, and pieces that start and end inside characters.
# Repeats make a random text leave its strings sooner, and try more escapes.
WIDE = "é€😀日本語\u2028\uffff\U0010ffff٣\u00a0".encode()
TOKENS = [
    *(bytes([byte]) for byte in range(256)),
    *(WIDE[i : i + size] for size in (2, 3, 5) for i in range(len(WIDE) - size + 1)),
    *rb"""{" ": ", "} "] ":" "," "}, [{ }] ], [[ ]] {} [] true false null 00 99 12 29 -0 .5 e- e+3
    -02- \n \" \\ \u \u00 \ud83d \ude00 \uD800 \udc ab name id""".split(),
    *(b', "', b": ", b"  ", b' "', b'a"', WIDE[-1:] + b'"', b'"' + WIDE[:1]),
    *(b"\n    ", b",\n\t", b" " * 19, b"\n" + b" " * 41, b"\n\n"),
    *[b'"'] * 30,
    *[b"\\"] * 4,
]


class Refused(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


def as_bytes(text):
    return text if isinstance(text, bytes) else text.encode()


def dump(value):
    return json.dumps(value, ensure_ascii=False)


class Guard:
    """A schema's guard. The schema is a value for json.dumps(), or else its text as bytes."""

    def __init__(
        self,
        build_dir,
        schema,
        max_spaces=None,
        max_depth=None,
        tokens=TOKENS,
        cache=64 << 20,
        undeclared=False,
    ):
        self.tokens = tokens
        self.command = [
            build_dir / "tests/test_schema_driver",
            *map(str, (max_spaces, max_depth, cache, int(undeclared))),
        ]
        self.text = schema if isinstance(schema, bytes) else json.dumps(schema).encode()

    def run(self, commands=()):
        lines = [*(token.hex() for token in self.tokens), "", self.text.hex(), *commands, ""]
        result = subprocess.run(
            self.command, input="\n".join(lines).encode(), capture_output=True, timeout=600
        )
        assert result.returncode == 0, result.stderr
        output = result.stdout.decode()
        if output.startswith("!"):
            _, status, message = output.rstrip("\n").split(" ", 2)
            raise Refused(int(status), message)
        answers = output.splitlines()
        assert len(answers) == len(commands)
        return answers

    def accepted(self, texts):
        """Those of the texts that it accepts."""
        answers = self.run([f"? {as_bytes(text).hex()}" for text in texts])
        return [text for text, answer in zip(texts, answers, strict=True) if answer == "1"]

    def hashes(self, texts):
        return self.run([f"h {as_bytes(text).hex()}" for text in texts])

    def all_texts(self, budget):
        """At the end of any tokens that the masks allow."""
        return {bytes.fromhex(text).decode() for text in self.run([f"a {budget}"])[0].split()}

    def random_texts(self, count):
        """Two in five have the least budget that works, or one token more."""
        slacks = (0, 1, 8, 60, 300)
        answers = self.run([f"r {seed} {slacks[seed % 5]}" for seed in range(count)])
        return [bytes.fromhex(answer).decode() for answer in answers]

    def greedy_text(self, token, budget):
        return bytes.fromhex(self.run([f"g {self.tokens.index(token)} {budget}"])[0]).decode()


def validator(schema):
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema, format_checker=FORMATS)


def finite(text):
    assert math.isfinite(float(text))
    return float(text)


def without_repeats(pairs):
    assert len(dict(pairs)) == len(pairs), pairs
    return dict(pairs)


def check_text(judge, text, max_spaces=None):
    """Checks a generated text, and returns its value."""
    value = json.loads(
        text, parse_float=finite, parse_constant=finite, object_pairs_hook=without_repeats
    )
    dump(value).encode()  # which a lone surrogate fails
    assert judge.is_valid(value), (judge.schema, text)
    outside_strings = re.sub(r'"(?:[^"\\]|\\.)*"', '""', text)
    assert text == text.strip()
    gap = r" |\n[ \t]{0,40}" if max_spaces is None else f" {{0,{max_spaces}}}"
    assert all(re.fullmatch(gap, run) for run in re.findall(r"\s+", outside_strings)), text
    return value
