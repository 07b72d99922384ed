"""The tokenizers against transformers: ids, decoded text and chat, on seeded varied strings."""

import importlib.metadata
import itertools
import json
import os
import random
import subprocess
import time
import unicodedata
from pathlib import Path

import pytest

pytestmark = pytest.mark.oracle

FULL = os.environ.get("LK_FULL") == "1"
COUNT = 10_000 if FULL else 400
ADD_SPECIAL, PARSE_SPECIAL = 1, 2

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
FLAN = "google/flan-t5-small"
HUB = [SMOLLM2, "openai-community/gpt2", FLAN, "google-t5/t5-small"]
TRAINED = ["llama3", "qwen", "digits", "flags", "unknown", "prefix", "unigram", "no-prefix"]

SENTENCES = [
    "The quick brown fox doesn't jump, I'M sure; we'll SEE 'twas . ? ! , ' n't 's 've",
    "naïve café Ångström Straße İstanbul e\u0301 a\u0323\u0307 q\u0307\u0323 \u212b ſ",
    "東京都に住む 你好，世界 한국어 \u1100\u1161\u11a8 가\u11a7 ｶﾞｷﾞ ＡＢ１２ ㌔ ﬁ ½ ²",
    "Привет Ελληνικά مرحبا ﷺ שָׁלוֹם क़िताब क्षि ภาษาไทย ٣٤٥ Ⅻ ª\u0301 \xa0\u0301",
    "😀 👩\u200d👩\u200d👧 👍🏽 🇩🇪🇫🇷 ❤\ufe0f ™\ufe0f 1\ufe0f\u20e3 € ▁ ▁▁ Ġ \ufffd",
]
FRAGMENTS = [
    *(word for sentence in SENTENCES for word in sentence.split(" ")),
    *["def f(x):\n\treturn x**2  # ok\n", 'if (a != b) { puts("%d\\n"); }', "https://a.b/c?d=1"],
    *["7", "42", "1234567", "3.14", "1,000", "aaaaaaaaa", "-----", "_x_", "＜/s＞"],
    *[" ", " ", " ", "  ", "     ", "\n", "\n\n", "\r\n", "\r", "\t", " \n ", "\xa0", "\u3000"],
    *"\0\x01\x04\x0b\x0c\x1b\x1c\x7f\x85\xad\u180e\u200b\u2028\ufeff",
]

# Characters since Unicode 3.2 may be known to only one side's tables: see docs/tokenizers.md.
OLD_CHARACTERS = [
    c for c in map(chr, range(0x20000)) if unicodedata.ucd_3_2_0.category(c) not in ("Cn", "Cs")
]
MARKS = [c for c in OLD_CHARACTERS if unicodedata.combining(c)]


def varied(seed, count, extra=()):
    rng = random.Random(seed)
    pools = [FRAGMENTS, OLD_CHARACTERS, MARKS, [" "], [*extra, *SENTENCES]]
    return [
        "".join(map(rng.choice, rng.choices(pools, [12, 2, 1, 5, 2], k=rng.randrange(24))))
        for _ in range(count)
    ]


def train_bpe(name):
    from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers
    from tokenizers import pre_tokenizers as pre
    from tokenizers import processors as post
    from tokenizers.trainers import BpeTrainer
    from transformers.convert_slow_tokenizer import TikTokenConverter

    unknown = name == "unknown"  # a vocabulary that lacks most bytes
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>" if unknown else None, fuse_unk=unknown))
    tokenizer.decoder = decoders.ByteLevel()
    first = {
        "llama3": pre.Split(Regex(TikTokenConverter().pattern), "isolated"),
        "digits": pre.Digits(individual_digits=True),
        "flags": pre.Digits(individual_digits=False),
        "unknown": pre.Split(Regex(r"[\r\t]+|\d\d"), "removed"),
    }
    last = pre.ByteLevel(add_prefix_space=name == "flags", use_regex=name != "llama3")
    tokenizer.pre_tokenizer = pre.Sequence([first[name], last]) if name in first else last
    trainer = BpeTrainer(
        vocab_size=1500,
        special_tokens=["<unk>"],
        initial_alphabet=[] if unknown else pre.ByteLevel.alphabet(),
        limit_alphabet=60 if unknown else 256,
        show_progress=False,
    )
    tokenizer.train_from_iterator(varied(0, 500), trainer)
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<s>"])
    thoughts = ["<think>", "</think>", "<tool_response>", "</tool_response>"]
    tokenizer.add_tokens([AddedToken(token, normalized=False) for token in thoughts])

    if name == "flags":
        tokenizer.normalizer = normalizers.NFC()
        tokenizer.add_tokens(
            [
                AddedToken("<|im_start|>", lstrip=True, special=True, normalized=False),
                AddedToken("<|im_end|>", rstrip=True, special=True, normalized=True),
                AddedToken("<|end", normalized=False),
                AddedToken("fox", single_word=True),
                AddedToken("<stop>", normalized=False),
                AddedToken("quick brown", lstrip=True, rstrip=True),
                AddedToken("cafe\u0301", normalized=True),
                AddedToken("Ångström", normalized=False),
            ]
        )
    if name != "llama3":
        return tokenizer
    start = post.TemplateProcessing(
        single="<s> $A", special_tokens=[("<s>", tokenizer.token_to_id("<s>"))]
    )
    tokenizer.post_processor = post.Sequence([post.ByteLevel(), start])
    description = json.loads(tokenizer.to_str())
    description["model"]["ignore_merges"] = True
    del description["model"]["merges"][-300:]  # so that some tokens are only found whole
    return Tokenizer.from_str(json.dumps(description))


def train_unigram(name):
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from tokenizers.trainers import UnigramTrainer

    scheme = "never" if name == "no-prefix" else "always"
    tokenizer = Tokenizer(models.Unigram())
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme)
    tokenizer.decoder = decoders.Metaspace(prepend_scheme=scheme)
    trainer = UnigramTrainer(
        vocab_size=1500, special_tokens=["<unk>", "</s>"], unk_token="<unk>", show_progress=False
    )
    tokenizer.train_from_iterator(varied(0, 300), trainer)
    tokenizer.add_tokens(["a▁b c"])
    return tokenizer


def train(name, folder):
    """Writes a set-up of which the hub may not serve a real model."""
    tokenizer = (train_unigram if name in ("unigram", "no-prefix") else train_bpe)(name)
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {
        "qwen": {"tokenizer_class": "Qwen2Tokenizer", "eos_token": "<|im_end|>"},
        "prefix": {"tokenizer_class": "GPT2TokenizerFast", "add_prefix_space": True},
        "flags": {"pad_token": "<new>", "eos_token": "<stop>"},
    }.get(name, {})
    common = {"tokenizer_class": "PreTrainedTokenizerFast", "clean_up_tokenization_spaces": True}
    (folder / "tokenizer_config.json").write_text(json.dumps(common | config))


class Pair:
    """One folder, as transformers and as logitkit read it."""

    def __init__(self, folder, build_dir):
        from transformers import AutoTokenizer

        self.folder = folder
        self.theirs = AutoTokenizer.from_pretrained(folder)
        self.added = sorted(self.theirs.get_added_vocab())[:20]
        self.driver = build_dir / "tests" / "tokenizer_driver"

    def ask(self, requests):
        lines = "\n".join(map(json.dumps, requests))
        done = subprocess.run(
            [self.driver, self.folder], input=lines, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stderr
        return list(map(json.loads, done.stdout.splitlines()))

    def encode(self, texts, flags=ADD_SPECIAL | PARSE_SPECIAL):
        return self.ask({"text": text, "flags": flags} for text in texts)


@pytest.fixture(scope="module")
def load(build_dir, tmp_path_factory):
    pytest.importorskip("transformers")
    from huggingface_hub import snapshot_download

    pairs = {}

    def folder_of(name):
        if name in TRAINED:
            folder = tmp_path_factory.mktemp(name)
            train(name, folder)
            return folder
        try:
            return Path(snapshot_download(name, allow_patterns=["*config.json", "*token*.json"]))
        except OSError as error:
            pytest.skip(f"{name} is not available: {error}")

    def get(name):
        if name not in pairs:
            pairs[name] = Pair(folder_of(name), build_dir)
        return pairs[name]

    return get


@pytest.mark.parametrize("name", HUB + TRAINED)
def test_ids(load, name):
    pair = load(name)
    texts = FRAGMENTS + varied(1, COUNT, pair.added)
    for flags in (PARSE_SPECIAL, ADD_SPECIAL | PARSE_SPECIAL):
        expected = pair.theirs(texts, add_special_tokens=bool(flags & ADD_SPECIAL)).input_ids
        for text, ours, theirs in zip(texts, pair.encode(texts, flags), expected, strict=True):
            assert ours == theirs, ascii(text)


@pytest.mark.parametrize("name", [SMOLLM2, "llama3", "qwen", "flags"])
def test_special_names_as_plain_text(load, name):
    pair = load(name)
    texts = varied(2, COUNT, pair.added)
    expected = pair.theirs(texts, add_special_tokens=False, split_special_tokens=True).input_ids
    for text, ours, theirs in zip(texts, pair.encode(texts, 0), expected, strict=True):
        assert ours == theirs, ascii(text)


@pytest.mark.parametrize("name", HUB + TRAINED)
def test_decoded_text(load, name):
    pair, rng = load(name), random.Random(3)
    sequences = pair.theirs(varied(3, COUNT, pair.added)).input_ids
    ids = [*itertools.chain(*sequences[:50]), *range(min(len(pair.theirs), 300))]
    for _ in range(COUNT):  # shuffled, so that characters break
        sequences.append(rng.choices(ids, k=rng.randrange(12)))
    sequences.append(list(range(len(pair.theirs) + 3)))
    answers = pair.ask({"ids": sequence} for sequence in sequences)
    for sequence, pieces in zip(sequences, answers, strict=True):
        assert "".join(pieces) == pair.theirs.decode(sequence, skip_special_tokens=True), sequence


@pytest.mark.parametrize("name", [SMOLLM2, "google-t5/t5-small"])
def test_stop_strings(load, name):
    pair, rng = load(name), random.Random(4)

    def word(longest):
        return "".join(rng.choices("ab é.", [5, 3, 1, 1, 1], k=rng.randint(1, longest)))

    cases = [
        {"ids": pair.theirs(word(40)).input_ids, "stops": [word(4) + word(3) for _ in range(4)]}
        for _ in range(COUNT)
    ]
    for case, pieces in zip(cases, pair.ask(cases), strict=True):
        text = pair.theirs.decode(case["ids"], skip_special_tokens=True)
        spans = [(text.find(s) + len(s), text.find(s)) for s in case["stops"] if s in text]
        assert "".join(pieces) == (text[: min(spans)[1]] if spans else text), case


MEGABYTES = {
    "letters": "".join(random.Random(5).choices("etaoinshr", k=1 << 20)),
    "one letter": "a" * (1 << 20),
    "spaces": " " * (1 << 20) + "x",
    "digits": "1234" * (1 << 18),
    "marks": "a" + "\u0301\u0323" * (1 << 18),
    "CJK": "東京都に住む" * (1 << 16),
}


@pytest.mark.parametrize("name", [SMOLLM2, FLAN, "qwen"])
@pytest.mark.parametrize("kind", MEGABYTES)
def test_a_megabyte_in_one_word(load, name, kind):
    pair, text = load(name), MEGABYTES[kind]
    start = time.monotonic()
    (ours,) = pair.encode([text])
    assert time.monotonic() - start < 30  # quadratic time would take many minutes
    if not FULL:
        text = text[-20_000:]
        (ours,) = pair.encode([text])
    assert ours == pair.theirs(text).input_ids


def conversations(seed, count):
    rng = random.Random(seed)
    parts = ["<think>", "</think>", "\n", "\n\n", "<tool_response>", "</tool_response>", " ", ""]
    texts = varied(seed, count)

    def message():
        pieces = [rng.choice(rng.choice([parts, parts, texts])) for _ in range(rng.randrange(7))]
        if rng.random() < 0.1:
            pieces = ["<tool_response>", *pieces, "</tool_response>"]
        return [rng.choice(["system", "user", "user", "assistant", "assistant"]), "".join(pieces)]

    return [[message() for _ in range(rng.randint(1, 5))] for _ in range(count)]


def check_chat(pair, count):
    """Returns the refusal, if logitkit refuses the template."""
    chats = conversations(6, count)
    for chat, ours in zip(chats, pair.ask({"messages": chat} for chat in chats), strict=True):
        if isinstance(ours, dict):
            return ours["error"]
        messages = [{"role": role, "content": text} for role, text in chat]
        theirs = pair.theirs.apply_chat_template(messages, add_generation_prompt=True).input_ids
        assert ours == theirs, ascii(chat)
    return None


@pytest.fixture
def with_template(load, build_dir, tmp_path):
    def make(name, template):
        config = json.loads((load(name).folder / "tokenizer_config.json").read_text())
        (tmp_path / "tokenizer_config.json").write_text(json.dumps(config | {"bos_token": "<s>"}))
        (tmp_path / "tokenizer.json").write_bytes(
            (load(name).folder / "tokenizer.json").read_bytes()
        )
        (tmp_path / "chat_template.jinja").write_bytes(template.encode())
        return Pair(tmp_path, build_dir)

    return make


def test_smollm2_chat(load):
    assert check_chat(load(SMOLLM2), COUNT) is None


LINES = """{% for message in messages %}
  {# a comment #}
  {% if true %}
    {{- '<|im_start|>' + message.role + '\n' + message.content + "<|im_end|>\\n" -}}
  {% endif %}
{% endfor %}
{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}
"""


@pytest.mark.parametrize("name", ["llama3", "flags"])
@pytest.mark.parametrize(
    "template",
    [LINES, LINES.replace("\n", "\r\n"), "{{ bos_token }}" + LINES],
    ids=["plain", "CRLF", "BOS"],
)
def test_plain_chatml(with_template, name, template):
    assert check_chat(with_template(name, template), COUNT // 4) is None


def test_published_templates_are_matched_or_refused(with_template):
    """The trl package carries the templates of many models. Its code is not used."""
    try:
        files = importlib.metadata.files("trl")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("needs the templates of the trl package")
    matched = set()
    for file in files:
        if file.suffix == ".jinja" and "<|im_start|>" in (template := file.read_text()):
            refusal = check_chat(with_template("qwen", template), COUNT // 4)
            if refusal is None:
                matched.add(file.stem)
            else:
                assert "plain ChatML is supported" in refusal
    qwen3 = {"qwen3", "qwen3_v2", "qwen3_instruct_2507", "qwen3_thinking_2507"}
    assert matched >= {"smollm2", "qwen2", "qwen2_5", "qwen2_5_base"} | qwen3
