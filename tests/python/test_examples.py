"""The examples run, and the README shows the first one as it is."""

import math
import re
import subprocess

from conftest import ROOT
from tiny_models import write_llama


def run(build_dir, name, *args):
    command = [build_dir / "examples" / name, *args]
    return subprocess.run(command, capture_output=True, check=True).stdout.decode()


def test_the_readme_shows_the_sampling_example(build_dir):
    assert (ROOT / "examples/sample.c").read_text() in (ROOT / "README.md").read_text()
    assert run(build_dir, "sample") in ("token 2\n", "token 3\n")  # the two that top-p keeps


def test_slots_apply_the_mask_and_the_penalty(build_dir):
    found = re.findall(r"request 0: token (\d), log-probability (\S+)", run(build_dir, "slots"))
    assert [token for token, _ in found] == ["2", "1", "2"]
    assert found[0][1] == f"{3 - math.log(sum(map(math.exp, (1, 2, 3, 4)))):.3f}"


def test_beams_find_the_likeliest_word(build_dir):
    def logprob(row, index):
        return row[index] - math.log(sum(map(math.exp, row)))

    after_a, after_b, after_n = (-3, 0, 2, 1), (3, -3, -3, -1), (2, -3, -1, 0)
    total = logprob(after_b, 0) + 3 * logprob(after_a, 2) + 2 * logprob(after_n, 0)
    assert f"\n\n{total / 6:.3f} bananan\n" in run(build_dir, "beams")


def test_generate_gives_the_text_of_the_cli(build_dir, cli, tmp_path):
    write_llama(tmp_path)
    want = cli("generate", "-m", tmp_path, "--max-tokens", 32, "--temperature", 0, "hello").stdout
    assert want.strip()
    assert run(build_dir, "generate", tmp_path, "hello") == want
