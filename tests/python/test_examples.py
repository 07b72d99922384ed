"""The examples run, and the README shows the first one as it is."""

import math
import re
import subprocess

from conftest import ROOT
from tiny_models import write_llama


def run(build_dir, name, *args):
    command = [build_dir / "examples" / name, *args]
    return subprocess.run(command, capture_output=True, check=True).stdout.decode()


def philox(seed, counter):
    """Words 0 and 1 of Philox4x32-10, as one number."""
    word = 2**32
    c, k = counter, (seed % word, seed // word)
    for _ in range(10):
        a, b = divmod(0xCD9E8D57 * c[2], word), divmod(0xD2511F53 * c[0], word)
        c = (a[0] ^ c[1] ^ k[0], a[1], b[0] ^ c[3] ^ k[1], b[1])
        k = ((k[0] + 0x9E3779B9) % word, (k[1] + 0xBB67AE85) % word)
    return c[0] + c[1] * word


def stable_draw(kept, seed, position=0):
    """The specification's stable draw among {id: logit}, in floats. No fork may be a close call."""
    for bit in reversed(range(19)):
        zeros = {id_: logit for id_, logit in kept.items() if not id_ >> bit & 1}
        share = sum(map(math.exp, zeros.values())) / sum(map(math.exp, kept.values()))
        uniform = philox(seed, (position, 0, 0, bit)) / 2**64
        assert abs(uniform - share) > 1e-5
        kept = zeros if uniform < share else {id_: kept[id_] for id_ in kept.keys() - zeros.keys()}
    (token,) = kept
    return token


def test_the_generator_gives_the_known_answer_of_random123():
    assert philox(0, (0, 0, 0, 0)) == 0xE169C58D_6627E8D5


def test_the_readme_shows_the_sampling_example(build_dir):
    assert (ROOT / "examples/sample.c").read_text() in (ROOT / "README.md").read_text()
    # Of the example's logits, the best two have 87% of the mass, so top-p 0.9 keeps a third.
    assert run(build_dir, "sample") == f"token {stable_draw({0: 1.5, 2: 3.1, 3: 2.9}, 42)}\n"


def test_slots_apply_the_mask_and_the_penalty(build_dir):
    output = run(build_dir, "slots")
    found = re.findall(r"request 0: token (\d), log-probability (\S+)", output)
    assert [token for token, _ in found] == ["2", "1", "2"]
    assert found[0][1] == f"{3 - math.log(sum(map(math.exp, (1, 2, 3, 4)))):.3f}"
    drawn = [str(stable_draw({0: 4, 1: 3, 2: 2}, 7, position)) for position in range(3)]
    assert re.findall(r"request 1: token (\d)", output) == drawn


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


def test_the_engines_requests_give_the_texts_that_they_give_alone(build_dir, cli, tmp_path):
    write_llama(tmp_path)
    texts = ["hello", "hello there", "bye"]
    output = run(build_dir, "engine", tmp_path, *texts)
    for number, (text, limit) in enumerate(zip(texts, (8, 32, 32), strict=True)):
        want = cli("generate", "-m", tmp_path, "--max-tokens", limit, "--temperature", 0, text)
        ending = "done" if number else "cancelled"
        cached = (0, 1 + len("hello"), 1)[number]  # a BOS, and a token for each byte
        assert f"request {number}, {cached} prompt tokens cached, {ending}: {want.stdout}" in output
