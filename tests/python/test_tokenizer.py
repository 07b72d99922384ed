"""The tokenizers against the `tokenizers` library: ids, decoded text and chat."""

import json
import random
import time

import llama_tools
import pytest
from tokenizer_checks import (
    COUNT,
    FLAN,
    FRAGMENTS,
    FULL,
    PARSE_SPECIAL,
    SMOLLM2,
    Pair,
    check_chat,
    check_decoding,
    hub_tokenizer,
    varied,
)

pytestmark = pytest.mark.oracle

HUB = [SMOLLM2, "openai-community/gpt2", FLAN, "google-t5/t5-small", "facebook/bart-large-cnn"]
TRAINED = ["llama3", "qwen", "digits", "flags", "unknown", "inverted", "unigram", "no-prefix"]
SENTENCE = ["llama2", "early-llama2", "no-prepend", "mistral", "always"]
RESAVED_T5 = ["t5-always", "t5-first", "t5-trimmed"]
TRAINED += SENTENCE + RESAVED_T5


def train_bpe(name):
    from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers
    from tokenizers import pre_tokenizers as pre
    from tokenizers import processors as post
    from tokenizers.trainers import BpeTrainer
    from transformers.convert_slow_tokenizer import TikTokenConverter
    from transformers.models.qwen2.tokenization_qwen2 import PRETOKENIZE_REGEX

    unknown = name == "unknown"  # a vocabulary that lacks most bytes
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>" if unknown else None, fuse_unk=unknown))
    tokenizer.decoder = decoders.ByteLevel()
    first = {
        "llama3": pre.Split(Regex(TikTokenConverter().pattern), "isolated"),
        "qwen": pre.Split(Regex(PRETOKENIZE_REGEX), "isolated"),
        "inverted": pre.Split(Regex(r"\S+| "), "removed", invert=True),
        "digits": pre.Digits(individual_digits=True),
        "flags": pre.Digits(individual_digits=False),
        "unknown": pre.Split(Regex(r"[\r\t]+|\d\d"), "removed"),
    }
    last = pre.ByteLevel(add_prefix_space=name == "flags", use_regex=name not in ("llama3", "qwen"))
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
    tokenizer.add_special_tokens(["<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"])
    thoughts = ["<think>", "</think>"]  # a tool's tags stay text here, but not in transformers
    tokenizer.add_tokens([AddedToken(token, normalized=False) for token in thoughts])

    if name in ("flags", "qwen"):
        tokenizer.normalizer = normalizers.NFC()
    if name == "flags":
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


def train_sentence(name):
    from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers
    from tokenizers.processors import TemplateProcessing
    from tokenizers.trainers import BpeTrainer

    trained = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    trained.pre_tokenizer = pre_tokenizers.Metaspace()
    first = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = BpeTrainer(
        vocab_size=1000, special_tokens=first, limit_alphabet=150, show_progress=False
    )
    trained.train_from_iterator(varied(0, 300), trainer)

    tokenizer = Tokenizer(trained.model)  # without the bytes as added tokens
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    spaces = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    if name in ("mistral", "always"):
        scheme = "first" if name == "mistral" else "always"
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=False)
    else:
        tokenizer.normalizer = normalizers.Sequence(spaces[name == "no-prepend" :])
    if name != "no-prepend":
        steps.append(decoders.Strip(" ", left=1))
    tokenizer.decoder = decoders.Sequence(steps)
    tokenizer.post_processor = TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    early = name == "early-llama2"
    tokenizer.add_special_tokens([AddedToken(t, normalized=early, special=True) for t in first[:3]])
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    tokenizer.add_tokens(["quick brown", AddedToken("<stop>", normalized=False, lstrip=True)])
    return tokenizer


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


def resave_t5(name):
    """The steps that transformers 4 writes when it converts a SentencePiece model."""
    from tokenizers import Regex, Tokenizer, decoders, normalizers, pre_tokenizers

    tokenizer = Tokenizer.from_file(str(hub_tokenizer("google-t5/t5-small") / "tokenizer.json"))
    strip = normalizers.Strip(left=name == "t5-trimmed", right=True)
    runs = normalizers.Replace(Regex(" {2,}"), "▁")
    tokenizer.normalizer = normalizers.Sequence([tokenizer.normalizer, strip, runs])
    scheme = "first" if name == "t5-first" else "always"
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme)
    tokenizer.decoder = decoders.Metaspace(prepend_scheme=scheme)
    return tokenizer


def train(name, folder):
    """Writes a set-up of which the hub may not serve a real model."""
    trainers = dict.fromkeys(SENTENCE, train_sentence)
    trainers |= dict.fromkeys(["unigram", "no-prefix"], train_unigram)
    trainers |= dict.fromkeys(RESAVED_T5, resave_t5)
    tokenizer = trainers.get(name, train_bpe)(name)
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {
        "qwen": {"tokenizer_class": "Qwen2Tokenizer", "eos_token": "<|im_end|>"},
        "digits": {"tokenizer_class": "GPT2TokenizerFast", "add_prefix_space": True},
        "llama2": {"tokenizer_class": "LlamaTokenizer", "legacy": False},
        "mistral": {"tokenizer_class": "LlamaTokenizerFast", "legacy": True},
        "always": {"clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output": True},
        "flags": {"pad_token": "<new>", "eos_token": "<stop>"},
    }.get(name, {})
    common = {"tokenizer_class": "PreTrainedTokenizerFast", "clean_up_tokenization_spaces": True}
    (folder / "tokenizer_config.json").write_text(json.dumps(common | config))


@pytest.fixture(scope="module")
def load(build_dir, tmp_path_factory):
    pytest.importorskip("transformers")
    pairs = {}

    def folder_of(name):
        if name in TRAINED:
            folder = tmp_path_factory.mktemp(name)
            train(name, folder)
            return folder
        return hub_tokenizer(name)

    def get(name):
        if name not in pairs:
            pairs[name] = Pair(folder_of(name), build_dir)
        return pairs[name]

    return get


@pytest.mark.parametrize("name", HUB + TRAINED)
def test_ids(load, name):
    from tokenizers import Tokenizer

    pair = load(name)
    file = Tokenizer.from_file(str(pair.folder / "tokenizer.json"))
    texts = FRAGMENTS + varied(1, COUNT, pair.added)
    for text, ours, theirs in zip(texts, pair.encode(texts), pair.encoded(texts), strict=True):
        assert ours == theirs, ascii(text)
    for text, ours in zip(texts, pair.encode(texts, PARSE_SPECIAL), strict=True):
        if "<new>" not in text:  # which only the configuration has
            assert ours == file.encode(text, add_special_tokens=False).ids, ascii(text)


@pytest.mark.parametrize("name", [FLAN, "google-t5/t5-small", "unigram"])
def test_spellings_of_nearly_equal_score(load, name):
    pair = load(name)
    texts = [start + mark * n for start in ["", "a"] for mark in "-.*=0_a" for n in range(1, 30)]
    assert pair.encode(texts) == pair.encoded(texts)


def test_smollm2_splits_digits_off_first(load):
    assert load(SMOLLM2).encode(["Steps:\n\n1. Mix"]) == [[21831, 42, 1116, 33, 30, 18212]]


@pytest.mark.parametrize("name", [SMOLLM2, "llama3", "qwen", "flags", "llama2", "mistral"])
def test_special_names_as_plain_text(load, name):
    pair = load(name)
    texts = varied(2, COUNT, pair.added)
    expected = pair.theirs(texts, add_special_tokens=False, split_special_tokens=True).input_ids
    for text, ours, theirs in zip(texts, pair.encode(texts, 0), expected, strict=True):
        assert ours == theirs, ascii(text)


def test_enclosed_letters_belong_to_words(load):
    pair = load("flags")
    texts = [f"fox{chr(code)}" for code in [*range(0x2460, 0x2500), *range(0x1F100, 0x1F1A0)]]
    assert pair.encode(texts, 0) == pair.theirs(texts, add_special_tokens=False).input_ids


@pytest.mark.parametrize("name", HUB + TRAINED)
def test_decoded_text(load, name):
    check_decoding(load(name), COUNT)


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


@pytest.mark.parametrize("name", [SMOLLM2, FLAN, "qwen", "llama2"])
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


@pytest.mark.parametrize("name", ["llama3", "flags", "llama2", "mistral"])
@pytest.mark.parametrize(
    "template",
    [LINES, LINES.replace("\n", "\r\n"), "{{ bos_token }}" + LINES],
    ids=["plain", "CRLF", "BOS"],
)
def test_plain_chatml(with_template, name, template):
    assert check_chat(with_template(name, template), COUNT // 4) is None


@pytest.mark.parametrize(
    ("name", "template"),
    [("qwen", "Qwen-Qwen3-0.6B"), ("llama3", "meta-llama-Llama-3.1-8B-Instruct")],
)
def test_published_templates_on_varied_text(with_template, name, template):
    source = (llama_tools.source() / f"models/templates/{template}.jinja").read_text()
    assert check_chat(with_template(name, source), COUNT // 4) is None
