"""GBNF beside llama.cpp's own grammar sampler, on the grammars of its source package: the files of
grammars/, and those that its tests hold. Each side walks at random, and both judge the texts and
their mutations."""

import ctypes
import random
import re
import textwrap

import llama_tools
import numpy as np
import pytest
import schema_tools
from schema_tools import FULL, Refused

pytestmark = pytest.mark.oracle

FIRST_BYTE, EOS = 3, 2  # in Llama 2's vocabulary
CANDIDATE = np.dtype([("id", "i4"), ("logit", "f4"), ("p", "f4")])


class Ours(schema_tools.Guard):
    def __init__(self, build_dir, grammar):
        super().__init__(build_dir, grammar.encode())
        self.command[0] = build_dir / "tests/test_grammar_driver"


class Theirs:
    def __init__(self, vocabulary, grammar):
        self.llama = vocabulary.llama
        self.sampler = self.llama.llama_sampler_init_grammar(
            vocabulary.vocab, grammar.encode(), b"root"
        )

    def allowed(self, ids):
        candidates = np.zeros(len(ids), CANDIDATE)
        candidates["id"] = ids
        data = candidates.ctypes.data_as(self.llama.llama_token_data_p)
        array = self.llama.llama_token_data_array(data, len(ids), -1, False)
        self.llama.llama_sampler_apply(self.sampler, ctypes.byref(array))
        return candidates["id"][candidates["logit"] == 0].tolist()

    def accepts(self, text):
        """It is asked at each character's last byte. In a negated class, it refuses a first byte
        that an excluded character shares."""
        self.llama.llama_sampler_reset(self.sampler)
        for *start, last in map(str.encode, text):
            if start and not self.allowed(range(FIRST_BYTE, FIRST_BYTE + 256)):
                return False  # or accepting would throw
            for byte in start:
                self.llama.llama_sampler_accept(self.sampler, FIRST_BYTE + byte)
            if not self.allowed([FIRST_BYTE + last]):
                return False
            self.llama.llama_sampler_accept(self.sampler, FIRST_BYTE + last)
        return bool(self.allowed([EOS]))

    def walk(self, rng):
        """In ASCII. It leans to punctuation, which closes things; it may still end unfinished."""
        self.llama.llama_sampler_reset(self.sampler)
        text = b""
        while len(text) < 120:
            ids = self.allowed([EOS, *range(FIRST_BYTE + 1, FIRST_BYTE + 128)])
            if not ids or ids == [EOS] or (EOS in ids and rng.random() < 0.2):
                break
            choices = [id - FIRST_BYTE for id in ids if id != EOS]
            weights = [20 if chr(byte) in '")]};\n' else 1 for byte in choices]
            text += bytes(rng.choices(choices, weights))
            self.llama.llama_sampler_accept(self.sampler, FIRST_BYTE + text[-1])
        return text.decode()

    def close(self):
        self.llama.llama_sampler_free(self.sampler)


@pytest.fixture(scope="module")
def vocabulary():
    loaded = llama_tools.Vocabulary(llama_tools.source() / "models/ggml-vocab-llama-spm.gguf")
    yield loaded
    loaded.close()


def mutated(text, alphabet, rng):
    at, end = sorted(rng.randint(0, len(text)) for _ in range(2))
    return rng.choice(
        [
            text[:at] + text[at + 1 :],
            text[:at] + rng.choice(alphabet) + text[at:],
            text[:at] + rng.choice(alphabet) + text[at + 1 :],
            text[:at] + text[end:],
            text[:end] + text[at:],
            text[:at],
        ]
    )


def compare(ours, theirs, walks):
    """Returns how many texts both accept, and how many both refuse."""
    rng = random.Random(0)
    own = ours.random_texts(walks)
    assert [text for text in own if not theirs.accepts(text)] == [], ours.text
    texts = own + [theirs.walk(rng) for _ in range(walks)]
    alphabet = sorted({*"".join(texts), *' \n\0"aé0'})
    texts += [mutated(text, alphabet, rng) for text in texts for _ in range(4)]
    expected = [text for text in texts if theirs.accepts(text)]
    assert ours.accepted(texts) == expected, ours.text
    return len(expected), len(texts) - len(expected)


def test_the_example_grammars(build_dir, vocabulary):
    paths = sorted(llama_tools.source().glob("grammars/*.gbnf"))
    assert len(paths) >= 8
    for path in paths:
        theirs = Theirs(vocabulary, path.read_text())
        counts = compare(Ours(build_dir, path.read_text()), theirs, 500 if FULL else 25)
        theirs.close()
        print(path.name, *counts)
        assert min(counts) > 0


def test_the_grammars_of_its_tests(build_dir, vocabulary):
    sources = sorted(llama_tools.source().glob("tests/test-*grammar*.cpp"))
    literals = (re.findall(r'R"""\((.*?)\)"""', path.read_text(), re.DOTALL) for path in sources)
    grammars = {textwrap.dedent(text) for texts in literals for text in texts if "::=" in text}
    compared = 0
    for grammar in sorted(grammars):
        ours, theirs = Ours(build_dir, grammar), Theirs(vocabulary, grammar)
        if not theirs.sampler:
            continue
        if re.search(r"<\[\d", grammar):
            with pytest.raises(Refused, match="token references"):
                ours.run()
        else:
            compare(ours, theirs, 40 if FULL else 5)
            compared += 1
        theirs.close()
    print(compared, "of", len(grammars))
    assert compared > 100
