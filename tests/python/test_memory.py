"""The command line's peak resident memory, against the bound in docs/performance.md.

`-s` shows the figures.
"""

import json
import re
import shutil
import subprocess
import sys
from typing import NamedTuple

import large_models
import llama_tools
import pytest
from test_models import FULL, SMOL

MB = 1e6
SHAPE = large_models.Shape(1024, 4096, 28, 8) if FULL else large_models.Shape(768, 1024, 2, 4)
LENGTH = 2048 if FULL else 320

# A child's peak starts at its parent's size, so the parent has to be small.
METER = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
unit = 1 if sys.platform == "darwin" else 1024
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit)
sys.exit(code)
"""


class Usage(NamedTuple):
    peak: int
    weights: float
    cache_value: int


@pytest.fixture
def measure(build_dir):
    program = build_dir / "logitkit"
    if re.search(rb"__[at]san_init", program.read_bytes()):
        pytest.skip("a sanitiser's own memory would count")

    def run(*args):
        command = [sys.executable, "-c", METER, program, *map(str, args)]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stderr
        size, precision = re.search(
            r"parameters in (\d+) MB, precision (\w+)", result.stderr
        ).groups()
        return Usage(int(result.stdout), int(size) * MB, 4 if precision == "f32" else 2)

    return run


def cache_values(config):
    """For one position; in T5, of the source or of the target."""
    if config["model_type"] == "t5":
        return 2 * config["num_decoder_layers"] * config["num_heads"] * config["d_kv"]
    head = config["hidden_size"] // config["num_attention_heads"]
    return 2 * config["num_hidden_layers"] * config["num_key_value_heads"] * head


def id_list(count):
    return ",".join(str(3 + i) for i in range(count))


def check_bound(measure, model, config, command, length, *flags):
    positions = length + 1
    if command == "generate":
        flags += ("--max-tokens", 2, "--draft", "none")
    elif config["model_type"] == "t5":
        flags += ("--given-ids", id_list(length))
        positions += length
    usage = measure(command, "-m", model, "--ids", id_list(length), *flags)
    cache = positions * cache_values(config) * usage.cache_value
    bound = 1.15 * usage.weights + cache + 150 * MB
    print(
        f"\npeak {usage.peak / MB:.0f} MB of {bound / MB:.0f}: "
        f"weights {usage.weights / MB:.0f}, cache {cache / MB:.0f}"
    )
    assert usage.peak <= bound


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    yield large_models.write_folder(folder, SHAPE)
    shutil.rmtree(folder)


@pytest.mark.parametrize(
    ("command", "quantize"), [("generate", "none"), ("generate", "q4_k"), ("score", "q4_k")]
)
def test_one_sequence(measure, large, command, quantize):
    check_bound(measure, large, SHAPE.config(), command, LENGTH, "--quantize", quantize)


@pytest.mark.oracle
@pytest.mark.skipif(not FULL, reason="needs LK_FULL=1")
def test_one_sequence_from_gguf(measure, large):
    path = large_models.write_gguf(large / "model.gguf", SHAPE)
    check_bound(measure, path, SHAPE.config(), "score", LENGTH)


def test_a_tied_embedding_is_held_once(measure, large):
    usage = measure("generate", "-m", large, "--ids", 1, "--max-tokens", 1)
    assert usage.weights < 1.02 * (large / "model.safetensors").stat().st_size


def test_a_further_row_adds_its_cache_and_three_rows_of_logits(measure, large, tmp_path):
    """Without a tokenizer, whose loading would hide the rows' memory."""
    for name in ("config.json", "model.safetensors"):
        (tmp_path / name).symlink_to(large / name)
    steps, further = 15, 32  # a row takes its cache in pages of 16 tokens, and this fills one
    args = ["--ids", "1,2", "--max-tokens", steps, "--top-p", 0.9, "--repetition-penalty", 1.1]
    one, many = (
        measure("generate", "-m", tmp_path, *args, "--samples", n) for n in (1, 1 + further)
    )
    cache = steps * cache_values(SHAPE.config()) * one.cache_value
    rows = ((many.peak - one.peak) / further - cache) / (4 * large_models.VOCAB)
    print(f"\na row adds its cache and {rows:.2f} rows of logits")
    assert rows <= 3


@pytest.mark.oracle
@pytest.mark.parametrize("kind", ["none", "q4_k", "Q4_K_M"] if FULL else ["Q4_K_M"])
@pytest.mark.parametrize("name", [SMOL, "google/flan-t5-base"] if FULL else [SMOL])
def test_real_models(measure, name, kind):
    folder = llama_tools.hub_folder(name)
    config = json.loads((folder / "config.json").read_bytes())
    if kind == "Q4_K_M":
        check_bound(measure, llama_tools.hub_gguf(name, kind), config, "score", 512)
    else:
        check_bound(measure, folder, config, "score", 512, "--quantize", kind)
