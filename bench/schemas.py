"""Counts the real schemas that compile, and that pass all their instances, beside llguidance.

It also takes random walks through each of our guards, and has jsonschema judge them. Exits 1 if our
guard accepts an invalid instance, or a walk is invalid or finds no way on. A token is one byte;
`logitkit-bench --schemas` has the times with a real vocabulary.
"""

import argparse
import collections
import ctypes
import importlib
import json
import lzma
import re
import sys
from collections.abc import Callable, Iterator
from ctypes import POINTER, byref, c_char_p, c_int32, c_size_t, c_uint32, c_void_p
from fractions import Fraction
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

jsonschema = importlib.import_module("jsonschema")

EOS = 256
AMPLE = 1 << 20  # tokens
SUITE_DRAFTS = {
    "draft4": "http://json-schema.org/draft-04/schema#",
    "draft6": "http://json-schema.org/draft-06/schema#",
    "draft7": "http://json-schema.org/draft-07/schema#",
    "draft2019-09": "https://json-schema.org/draft/2019-09/schema",
    "draft2020-12": "https://json-schema.org/draft/2020-12/schema",
}

# A walk's odds for each token. Even ones would spend the whole budget in the first string.
ODDS = np.where(np.arange(EOS + 1) < 128, 1.0, 0.1)
ODDS[[*b'",[{']] = 20, 8, 3, 3


class Case(NamedTuple):
    name: str
    schema: Any
    tests: list[dict[str, Any]]  # each with its "data", and whether that is "valid"


class Text(ctypes.Structure):
    _fields_ = (("data", c_char_p), ("size", c_size_t))


class TextGuardParams(ctypes.Structure):
    _fields_ = tuple(
        (name, c_size_t)
        for name in ("size", "cache_bytes", "max_spaces", "max_depth", "undeclared_keys")
    )


class GuardParams(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("guards", POINTER(c_void_p)),
        ("guard_count", c_size_t),
        ("vocab", c_size_t),
        ("max_tokens", c_size_t),
        ("eos_ids", POINTER(c_int32)),
        ("eos_count", c_size_t),
    )


class Ours:
    """The guard of one schema at a time, through the C interface."""

    def __init__(self, build: Path, undeclared_keys: bool) -> None:
        self._library = ctypes.CDLL(str((build / "liblogitkit-guard.so").resolve()))
        self._library.lk_last_error.restype = c_char_p
        self._vocabulary, self._guard, self._state = c_void_p(), c_void_p(), c_void_p()
        self._params = TextGuardParams(
            ctypes.sizeof(TextGuardParams), 64 << 20, -1, -1, undeclared_keys
        )
        pieces = (Text * EOS)(*(Text(bytes([byte]), 1) for byte in range(EOS)))
        self._call("lk_vocabulary_create", pieces, c_size_t(EOS), 0, byref(self._vocabulary))

    def _call(self, function: str, *args: object) -> None:
        if getattr(self._library, function)(*args):
            raise ValueError(self._library.lk_last_error().decode(errors="replace"))

    def compile(self, schema: Any) -> Callable[[bytes], bool]:
        self._release()
        self._library.lk_guard_destroy(self._guard)
        text = json.dumps(schema).encode()
        arguments = self._vocabulary, Text(text, len(text)), byref(self._params), byref(self._guard)
        self._call("lk_guard_from_schema", *arguments)
        return self._accepts

    def _release(self) -> None:
        self._library.lk_guard_release(self._state)
        self._state = c_void_p()

    def _start(self, budget: int) -> bool:
        self._release()
        guards, eos = ctypes.pointer(self._guard), ctypes.pointer(c_int32(EOS))
        params = GuardParams(ctypes.sizeof(GuardParams), guards, 1, EOS + 1, budget, eos, 1)
        return not self._library.lk_guard_start(byref(params), byref(self._state))

    def _accepts(self, text: bytes) -> bool:
        refused = c_size_t(not self._start(AMPLE))
        for token in (*text, EOS):
            if not refused.value:
                arguments = byref(c_int32(token)), c_size_t(1), byref(refused)
                self._call("lk_guard_find", self._state, *arguments)
            if not refused.value and token != EOS:
                self._call("lk_guard_advance", self._state, token)
        return not refused.value

    def walk(self, rng: np.random.Generator, slack: int) -> bytes:
        budget = next(2**power for power in range(21) if self._start(2**power)) + slack
        self._start(budget)
        mask, text = np.zeros(EOS // 32 + 1, np.uint32), bytearray()
        pointer = mask.ctypes.data_as(POINTER(c_uint32))
        for draw in rng.random(budget):
            self._call("lk_guard_fill", self._state, pointer)
            allowed = np.unpackbits(mask.view(np.uint8), count=EOS + 1, bitorder="little")
            sums = (allowed * ODDS).cumsum()
            token = int(sums.searchsorted(draw * sums[-1], "right"))
            if token >= EOS:
                break
            self._call("lk_guard_advance", self._state, token)
            text.append(token)
        return bytes(text)


class Bytes:
    """A tokenizer, as llguidance wraps one."""

    eos_token_id, bos_token_id = EOS, None
    tokens: ClassVar = [*(bytes([byte]) for byte in range(EOS)), b"\xff<eos>"]

    def __call__(self, text: bytes) -> list[int]:
        return list(text)


class Llguidance:
    def __init__(self) -> None:
        self._module = importlib.import_module("llguidance")
        self._tokens = self._module.LLTokenizer(self._module.TokenizerWrapper(Bytes()))

    def compile(self, schema: Any) -> Callable[[bytes], bool]:
        grammar = self._module.LLMatcher.grammar_from_json_schema(json.dumps(schema))
        start = self._module.LLMatcher(self._tokens, grammar, log_level=0)
        if start.is_error():
            raise ValueError(start.get_error())

        def accepts(text: bytes) -> bool:
            matcher = start.deep_copy()
            return bool(matcher.consume_tokens(list(text)) and matcher.is_accepting())

        return accepts


def exact_multiple(validator: Any, divisor: Any, value: Any, _schema: Any) -> Iterator[Exception]:
    """jsonschema divides doubles, and so finds that 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(divisor)):
        yield jsonschema.ValidationError(f"{value} is not a multiple of {divisor}")


def judge_of(schema: Any) -> Any:
    kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    exact = jsonschema.validators.extend(kind, {"multipleOf": exact_multiple})
    registry = importlib.import_module("referencing").Registry()  # which fetches nothing
    return exact(schema, format_checker=kind.FORMAT_CHECKER, registry=registry)


def check_walks(ours: Ours, case: Case, count: int) -> Iterator[tuple[str, str]]:
    judge, rng = judge_of(case.schema), np.random.default_rng(0)
    for index in range(count):
        try:
            text = ours.walk(rng, (0, 30, 300, 1000)[index % 4])
            errors = [error.message for error in judge.iter_errors(json.loads(text))]
        except re.error as error:  # a pattern that Python cannot read
            yield "walks not judged", str(error)
        except ValueError as error:
            yield "invalid walks", str(error)
        else:
            if errors and not all(judge.is_valid(t["data"]) for t in case.tests if t["valid"]):
                yield "walks not judged", "jsonschema rejects a valid instance too"
            else:
                yield ("invalid walks", errors[0]) if errors else ("valid walks", "")


def check_case(engine: Ours | Llguidance, case: Case, walks: int) -> Iterator[tuple[str, str]]:
    """Yields what to count, each with a remark."""
    try:
        accepts = engine.compile(case.schema)
    except ValueError as error:
        yield "refused", str(error)
        return
    yield "compile", ""
    texts = [json.dumps(test["data"], ensure_ascii=False) for test in case.tests]
    wrong = [
        ("valid instances rejected" if test["valid"] else "invalid instances accepted", text)
        for test, text in zip(case.tests, texts, strict=True)
        if accepts(text.encode(errors="surrogatepass")) != test["valid"]
    ]
    yield from wrong or [("pass all instances", "")]
    if isinstance(engine, Ours):
        yield from check_walks(engine, case, walks)


def read_lines(path: Path) -> list[Case]:
    with (lzma.open if path.suffix == ".xz" else open)(path, "rt", encoding="utf-8") as lines:
        return [Case(**json.loads(line)) for line in lines]


def read_suite(folder: Path) -> list[Case]:
    """With the optional tests. A schema without $schema gets that of its folder."""
    return [
        Case(
            f"{path.relative_to(folder)}: {group['description']}",
            {"$schema": uri} | schema if isinstance(schema := group["schema"], dict) else schema,
            group["tests"],
        )
        for name, uri in SUITE_DRAFTS.items()
        for path in sorted((folder / "tests" / name).rglob("*.json"))
        for group in json.loads(path.read_text(encoding="utf-8"))
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "source",
        type=Path,
        help='JSON Lines of "name", "schema" and "tests", or the JSON Schema Test Suite\'s folder',
    )
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--walks", type=int, default=8, help="for each schema and guard")
    parser.add_argument("--verbose", action="store_true", help="list all that our guard gets wrong")
    args = parser.parse_args()
    if not args.source.exists():
        print(f"schemas: SKIPPED, as there is no {args.source}")
        return 0
    cases = read_suite(args.source) if args.source.is_dir() else read_lines(args.source)
    engines: dict[str, Ours | Llguidance] = {
        "--json-keys any": Ours(args.build, undeclared_keys=True),
        "default": Ours(args.build, undeclared_keys=False),
        "llguidance": Llguidance(),
    }
    counts = {name: collections.Counter[str]() for name in engines}
    unsound = False
    for name, engine in engines.items():
        for case in cases:
            for what, remark in check_case(engine, case, args.walks):
                counts[name][what] += 1
                is_fault = isinstance(engine, Ours) and what.startswith("invalid")
                unsound |= is_fault
                if is_fault or (args.verbose and remark and isinstance(engine, Ours)):
                    print(f"{name}: {case.name}: {what}: {remark[:200]!a}", flush=True)

    print(f"{f'Of {len(cases)} schemas':28}" + "".join(f"{name:>17}" for name in engines))
    rows = ["compile", "pass all instances", "valid instances rejected"]
    rows += ["invalid instances accepted", "valid walks", "invalid walks", "walks not judged"]
    for what in rows:
        print(f"{what:28}" + "".join(f"{counts[name][what]:17}" for name in engines))
    return unsound


if __name__ == "__main__":
    sys.exit(main())
