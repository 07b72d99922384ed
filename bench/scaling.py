"""How time and memory grow with the job, and what a refusal costs: docs/limits.md has the figures.

Each case runs the command line at a usual size and at ten times that. The cost of the same command
at size 1 is taken off both. The models are tiny, so that the part in question is what counts.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

DATA = Path(__file__).resolve().parents[1] / "tests/data"
MODEL = DATA / "vectors/models/llama"
REPEATS = 3

# A child's peak starts at its parent's size, so the parent has to be small.
METER = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(code, used.ru_utime + used.ru_stime, used.ru_maxrss / 1000)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def measure(command: list[object], expected_code: int) -> Cost:
    costs = []
    for _ in range(REPEATS):
        line = [sys.executable, "-S", "-c", METER, *map(str, command)]
        result = subprocess.run(line, capture_output=True, text=True, check=True)
        code, *figures = result.stdout.split()
        if int(code) != expected_code:
            raise RuntimeError(f"exit {code}: {result.stderr}")
        costs.append(Cost(*map(float, figures)))
    return min(costs)


def growing(folder: Path) -> dict[str, tuple[int, Callable[[int], list[object]]]]:
    """Each case's usual size, and its arguments at a size."""

    def file(text: str) -> Path:
        (folder / "input").write_text(text)
        return folder / "input"

    def letters(count: int, alphabet: str) -> str:
        return "".join(random.Random(0).choices(alphabet, k=count))

    def tokenize(kind: str, alphabet: str) -> Callable[[int], list[object]]:
        model = DATA / "text" / kind
        return lambda n: ["tokenize", "-m", model, "--prompts", file(letters(n, alphabet) + "a")]

    def generate(*more: object) -> list[object]:
        return [
            "generate",
            "-m",
            folder,
            "-q",
            "--threads=1",
            "--eos=none",
            "--draft=none",
            "--context=99999",
            *more,
        ]

    for part in *MODEL.iterdir(), *(DATA / "text/bpe").glob("tok*"):
        (folder / part.name).symlink_to(part)
    sampled = ("--temperature=9", "--seed=1", "1")
    cases = {
        f"{kind}, bytes {name}": (1_000_000, tokenize(kind, alphabet))
        for kind in ("bpe", "sentence", "unigram")
        for name, alphabet in (("of words", "thecat "), ("without a space", "thecat"))
    }
    return cases | {
        "prompt tokens": (1000, lambda n: generate("--max-tokens=1", letters(n, "0123456789"))),
        "output tokens": (1000, lambda n: generate(f"--max-tokens={n}", *sampled)),
        "the same with 3-grams and penalties": (
            1000,
            lambda n: generate(
                f"--max-tokens={n}", "--no-repeat-ngram=3", "--repetition-penalty=1.1", *sampled
            ),
        ),
        "the same under (a|b)*a(a|b){30}": (
            1000,
            lambda n: generate(f"--max-tokens={n + 31}", "--regex=(A|B)*A(A|B){30}", *sampled),
        ),
        "prompts of a batch": (
            500,
            # Of one token each, as a longer one would be found in the cache.
            lambda n: generate("--max-tokens=16", "--prompts", file("1\n" * n)),
        ),
        "stop strings, 100 tokens": (
            2000,
            lambda n: generate("--max-tokens=100", *(f"--stop=z{i}" for i in range(n)), *sampled),
        ),
        "stop strings, 20 tokens of 4 beams": (
            200,
            lambda n: generate(
                "--max-tokens=20", "--beams=4", *(f"--stop=z{i}" for i in range(n)), "1"
            ),
        ),
    }


def refusals(folder: Path) -> dict[str, list[object]]:
    def changed(name: str, file: str, content: bytes, size: int = 0) -> list[object]:
        (model := folder / name).mkdir()
        for part in MODEL.iterdir():
            if part.name != file:
                (model / part.name).symlink_to(part)
        with (model / file).open("wb") as out:
            out.write(content)
            out.truncate(max(size, len(content)))
        return ["generate", "-m", model / file if file == "gguf" else model, "--ids=1"]

    def config(name: str, **keys: int) -> list[object]:
        text = json.dumps(json.loads((MODEL / "config.json").read_text()) | keys)
        return changed(name, "config.json", text.encode())

    def schema(name: str, text: str) -> list[object]:
        (folder / name).write_text(text)
        return ["generate", "-m", folder, "--json-schema", folder / name, "a"]

    def number(value: int) -> bytes:
        return value.to_bytes(8, "little")

    gguf = b"GGUF\3\0\0\0"
    entry = gguf + number(0) + number(1) + number(1) + b"x"
    nested = '{"type": "array", "minItems": 99, "maxItems": 99, "items": ' * 9 + "{}" + "}" * 9
    return {
        "GGUF of 2^60 tensors": changed("a", "gguf", gguf + number(2**60) + number(0)),
        "GGUF with a string of 4 GiB": changed(
            "b", "gguf", entry + b"\x08\0\0\0" + number(2**32), 2**33
        ),
        "GGUF whose list runs past 128 MiB": changed(
            "c", "gguf", entry + b"\x09\0\0\0\x08\0\0\0" + number(2**24 - 9), 2**33
        ),
        "safetensors header of 1 GiB": changed("d", "model.safetensors", number(2**30), 2**31),
        "JSON file of 1 GiB": changed("e", "config.json", b"{", 2**30),
        "JSON nested 100,000 deep": changed("f", "config.json", b"[" * 100_000),
        "vocabulary of 2^31": config("g", vocab_size=2**31),
        "the largest model, in a small file": config(
            "h",
            vocab_size=2**19,
            hidden_size=2**20,
            intermediate_size=2**20,
            num_hidden_layers=1024,
        ),
        "schema of 99^9 items": schema("i", nested),
        "schema nested 100,000 deep": schema("j", '{"items":' * 100_000),
        "pattern of 10^9 characters": schema(
            "k", '{"type": "string", "pattern": "((a{1000}){1000}){1000}"}'
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    program = parser.parse_args().build / "logitkit"
    with tempfile.TemporaryDirectory() as name:
        print(f"{'':44}{'size':>9}{'seconds':>18}{'MB':>18}")
        for case, (size, arguments) in growing(Path(name)).items():
            base, *costs = (measure([program, *arguments(n)], 0) for n in (1, size, 10 * size))
            times = "".join(f"{cost.seconds - base.seconds:9.3f}" for cost in costs)
            sizes = "".join(f"{cost.megabytes - base.megabytes:9.1f}" for cost in costs)
            print(f"{case:44}{size:9}{times}{sizes}", flush=True)
        for case, command in refusals(Path(name)).items():
            cost = measure([program, *command], 1)
            print(f"refusing: {case:43}{cost.seconds:9.3f}{cost.megabytes:18.1f}")


if __name__ == "__main__":
    main()
