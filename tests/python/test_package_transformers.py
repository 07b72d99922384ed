"""logitkit's loop in generate(), against transformers' own."""

import functools
import json
import re
import unittest.mock

import pytest
from package_tools import TORCH_DEVICES, logitkit, torch_on
from test_models import FLAN, FULL, load

pytestmark = pytest.mark.oracle
torch = pytest.importorskip("torch")
hf = pytest.importorskip("transformers")
adapter = pytest.importorskip("logitkit.transformers")

VOCAB, PAD, BOS, EOS = 40, 1, 0, 2
LETTERS = "abcdefghijklmnopqrstuvwxyz0123456789"
on_each_device = pytest.mark.parametrize("device", TORCH_DEVICES)
on_each_family = pytest.mark.parametrize("family", ["gpt2", "bart", "mamba"])


@functools.cache
def tiny(family, device):
    torch_on(device).manual_seed(0)
    ids = {"vocab_size": VOCAB, "pad_token_id": PAD, "bos_token_id": BOS, "eos_token_id": EOS}
    if family == "gpt2":
        config = hf.GPT2Config(n_embd=32, n_layer=2, n_head=2, initializer_range=0.3, **ids)
    elif family == "mamba":
        config = hf.MambaConfig(hidden_size=32, num_hidden_layers=2, initializer_range=0.3, **ids)
    else:
        sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}
        sizes = {
            f"{part}_{name}": n for part in ("encoder", "decoder") for name, n in sizes.items()
        }
        config = hf.BartConfig(d_model=32, init_std=0.3, **sizes, **ids)
    kind = hf.AutoModelForSeq2SeqLM if family == "bart" else hf.AutoModelForCausalLM
    return kind.from_config(config).eval().to(device)


def run(model, rows=slice(None), pad=PAD, **settings):
    ids = [[5, 9, 7, 11], [pad, pad, 8, 8], [pad, 30, 4, 19]]
    ids = torch.tensor(ids, device=model.device)[rows]
    return model.generate(
        ids, attention_mask=(ids != PAD).long(), **{"max_new_tokens": 14} | settings
    )


def ours(model, **settings):
    return run(model, custom_generate=adapter.decode, **settings)


class StopsAtOdd(hf.StoppingCriteria):
    def __call__(self, ids, scores):
        starts = torch.tensor([5, 9, 6], device=ids.device).repeat_interleave(len(ids) // 3)
        return (ids[:, -1] % 2 == 1) & (ids.shape[1] > starts)


READ_PADDING = {"min_length", "repetition_penalty", "encoder_no_repeat_ngram_size"}
SETTINGS = [
    {},
    {"eos_token_id": [2, 8, 17, 23], "min_new_tokens": 3},
    {"eos_token_id": list(range(2, 20)), "min_length": 7},
    {"repetition_penalty": 1.7, "no_repeat_ngram_size": 2},
    {"bad_words_ids": [[8], [4, 4], [17]], "sequence_bias": [[[6], 2.0], [[6, 7], 3.0]]},
    {
        "forced_bos_token_id": 0,
        "forced_eos_token_id": 2,
        "min_length": 99,
        "no_repeat_ngram_size": 3,
    },
    {"suppress_tokens": [8, 9], "begin_suppress_tokens": list(range(20))},
    {"encoder_no_repeat_ngram_size": 1, "exponential_decay_length_penalty": (2, 1.5)},
    {"renormalize_logits": True, "repetition_penalty": 1.3},
    {"prefix_allowed_tokens_fn": lambda item, ids: list(range(2, 30, item + 2))},
    {"stopping_criteria": [StopsAtOdd()]},
    {"use_cache": False},
    {"max_new_tokens": 1, "forced_eos_token_id": None},
]


@on_each_device
@on_each_family
@pytest.mark.parametrize("settings", SETTINGS, ids=lambda settings: "+".join(settings))
def test_greedy_and_beams_honour_the_configuration(device, family, settings):
    """Without padding where that is read: see test_package_transformers_batch.py."""
    model = tiny(family, device)
    if settings.keys() & READ_PADDING:
        settings = settings | {"pad": 12}
    assert ours(model, **settings).tolist() == run(model, **settings).tolist()
    search = {"num_beams": 4, "num_return_sequences": 2, "length_penalty": 1.5, **settings}
    want = run(model, **search, return_dict_in_generate=True, output_scores=True)
    got = ours(model, **search, return_dict_in_generate=True)
    assert type(got) is type(want)
    assert got.sequences.tolist() == want.sequences.tolist()
    assert got.beam_indices.tolist() == want.beam_indices.tolist()
    assert got.sequences_scores.tolist() == pytest.approx(want.sequences_scores.tolist(), abs=1e-4)


@on_each_device
@on_each_family
def test_samples_are_those_of_sample_on_the_scores_of_transformers(device, family):
    """With output_scores, transformers' processors do all the filtering."""
    model, seeds = tiny(family, device), [7, 2**64 - 2, 7]
    settings = {"do_sample": True, "temperature": 1.4, "top_k": 12, "top_p": 0.9, "min_p": 0.02}
    settings |= {"typical_p": 0.95, "repetition_penalty": 1.2, "eos_token_id": None}
    settings |= {"num_return_sequences": 2, "forced_eos_token_id": None}
    shown = ours(model, seed=seeds, output_scores=True, return_dict_in_generate=True, **settings)
    streams = {"seed": [seed for seed in seeds for _ in range(2)], "stream": [0, 1] * 3}
    want = [logitkit.sample(s, position=at, **streams) for at, s in enumerate(shown.scores)]
    got = ours(model, seed=seeds, **settings)
    assert got[:, -14:].tolist() == torch.stack(want, 1).tolist()
    assert ours(model, rows=slice(1, 2), seed=seeds[1], **settings).tolist() == got[2:4].tolist()
    assert got[0].tolist() != got[1].tolist()


def test_without_a_seed_pytorchs_generator_decides():
    def draw(seed):
        torch.manual_seed(seed)
        return ours(model, do_sample=True, epsilon_cutoff=0.01).tolist()

    model = tiny("gpt2", "cpu")
    assert draw(1) == draw(1) != draw(2)


@on_each_device
@on_each_family
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"do_sample": True, "top_k": 3, "seed": 1},
        {"num_beams": 3},
        {"num_beams": 2, "suppress_tokens": [3], "output_scores": True},
    ],
)
def test_guards(device, family, settings):
    model = tiny(family, device)
    pieces = [b""] * 4 + [letter.encode() for letter in LETTERS]
    guard = logitkit.Guard.regex(logitkit.Vocabulary(pieces), "x[a-f]+[0-9]{2}")
    forced = {"forced_bos_token_id": BOS, "forced_eos_token_id": EOS, "min_length": 50}
    out = ours(
        model,
        guard=[guard, logitkit.Guard.ban([4])],
        return_dict_in_generate=True,
        **settings,
        **forced,
    )
    for row in out.sequences[:, 1 if family == "bart" else 4 :].tolist():
        assert len(row) <= 14
        assert (row[0] == BOS) == (family == "bart")
        text = b"".join(pieces[id_] for id_ in row[: row.index(EOS)])
        assert re.fullmatch(b"x[b-f]+[0-9]{2}", text)


@pytest.mark.parametrize("settings", [{"do_sample": True, "seed": 1}, {"num_beams": 3}])
def test_a_grammar_after_thinking_without_a_phrase(settings):
    pieces = [b""] * 4 + [letter.encode() for letter in LETTERS]
    vocabulary = logitkit.Vocabulary(pieces)
    grammar = logitkit.Guard.grammar(vocabulary, 'root ::= "b" root "c" | [ab] "d"')
    guard = logitkit.Guard.compose(
        vocabulary, grammar, ban_text="bd", think_end="zy", think_tokens=3
    )
    out = ours(
        tiny("gpt2", "cpu"),
        guard=[guard, logitkit.Guard.ban([5 + LETTERS.index("e")])],
        return_dict_in_generate=True,
        **settings,
    )
    for row in out.sequences[:, 4:].tolist():
        text = b"".join(pieces[id_] for id_ in row)
        found = re.fullmatch(b".{0,3}zy(b*)ad(c*)", text)
        assert found, text
        assert len(found[1]) == len(found[2])


def test_a_search_with_few_results_pads_the_rest():
    allowed = logitkit.Guard.allow([5])
    out = ours(
        tiny("gpt2", "cpu"),
        guard=allowed,
        num_beams=2,
        num_return_sequences=2,
        return_dict_in_generate=True,
    )
    assert out.sequences[:2, 4:].tolist() == [[5] * 14, [PAD] * 14]
    assert out.sequences_scores[1] == -torch.inf


def test_embeddings_may_be_the_prompt():
    model = tiny("gpt2", "cpu")
    settings = {
        "inputs_embeds": torch.randn(2, 3, 32),
        "max_new_tokens": 9,
        "repetition_penalty": 2.0,
    }
    with pytest.warns(UserWarning, match="inputs_embeds"):
        assert torch.equal(
            model.generate(**settings, custom_generate=adapter.decode), model.generate(**settings)
        )


def test_a_streamer_gets_what_it_gets_from_transformers():
    class Recorder(list):
        def put(self, ids):
            self.append(ids.tolist())

        def end(self):
            self.append("end")

    got, want, model = Recorder(), Recorder(), tiny("gpt2", "cpu")
    run(model, streamer=want, eos_token_id=list(range(2, 9)))
    ours(model, streamer=got, eos_token_id=list(range(2, 9)))
    assert got == want


@pytest.mark.parametrize(
    ("words", "settings"),
    [
        ("do_sample", {"do_sample": True, "num_beams": 2}),
        ("num_beam_groups", {"num_beams": 4, "num_beam_groups": 2, "diversity_penalty": 1.0}),
        ("penalty_alpha", {"penalty_alpha": 0.6, "top_k": 4}),
        ("prompt_lookup_num_tokens", {"prompt_lookup_num_tokens": 3}),
        ("output_attentions", {"output_attentions": True, "return_dict_in_generate": True}),
        ("eta_cutoff", {"do_sample": True, "eta_cutoff": 0.1, "guard": logitkit.Guard.ban([1])}),
        ("streamer", {"num_beams": 2, "streamer": unittest.mock.Mock()}),
        ("diversity_rate", {"diversity_rate": -1.0}),
        ("synced_gpus", {"synced_gpus": True}),
        ("2 seeds", {"do_sample": True, "seed": [1, 2]}),
        ("seed is -1", {"do_sample": True, "seed": -1}),
    ],
)
def test_other_settings_are_refused_by_name(words, settings):
    with pytest.raises(ValueError, match=words):
        ours(tiny("gpt2", "cpu"), **settings)


# ---- Real models ----

ARTICLES = [
    "The tower is 324 metres tall, about the same height as an 81-storey building. It was the "
    "tallest structure in the world for 41 years, until a skyscraper in New York was finished.",
    "The committee met on Tuesday to discuss the budget. After three hours it agreed to raise "
    "spending on libraries and to postpone the vote on the new swimming pool.",
]
BART = pytest.param(
    "facebook/bart-large-cnn", marks=pytest.mark.skipif(not FULL, reason="1.6 GB; set LK_FULL=1")
)


@pytest.fixture(scope="module", params=["openai-community/gpt2", FLAN, BART])
def real(request):
    """A generate() on the articles that returns the new tokens, the model, and its tokenizer."""
    model = load(request.param)
    decoder_only = not model.config.is_encoder_decoder
    tokenizer = hf.AutoTokenizer.from_pretrained(
        request.param, padding_side="left" if decoder_only else "right"
    )
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    inputs = tokenizer(ARTICLES, return_tensors="pt", padding=True)
    start = inputs.input_ids.shape[1] if decoder_only else 0
    return lambda **settings: model.generate(**inputs, **settings)[:, start:], model, tokenizer


@pytest.mark.parametrize("beams", [1, 4])
def test_real_models_give_the_sequences_of_transformers(real, beams):
    """BART takes its own defaults: a minimum length, 3-grams, and forced tokens."""
    generate, model, _ = real
    settings = {"num_beams": beams, "num_return_sequences": beams}
    if not model.generation_config.max_length or model.generation_config.max_length == 20:
        settings["max_new_tokens"] = 40 if FULL else 12
    assert (
        generate(custom_generate=adapter.decode, **settings).tolist()
        == generate(**settings).tolist()
    )


@pytest.mark.parametrize(
    "settings", [{"num_beams": 2}, {"num_beams": 1, "do_sample": True, "seed": 1}]
)
def test_real_models_keep_to_guards(real, settings):
    generate, model, tokenizer = real
    vocabulary = adapter.vocabulary(model, tokenizer)

    def texts(guard):
        try:
            out = generate(
                custom_generate=adapter.decode, guard=guard, max_new_tokens=16, **settings
            )
        except logitkit.ForcedError as error:
            out = error.result.sequences[:, 1 if model.config.is_encoder_decoder else -16 :]
        return tokenizer.batch_decode(out, skip_special_tokens=True)

    pattern = "[A-Z][a-z]+ [0-9]+ é"
    assert all(
        re.fullmatch(pattern, text) for text in texts(logitkit.Guard.regex(vocabulary, pattern))
    )
    assert set(texts(logitkit.Guard.choices(vocabulary, ["a tower", "money"]))) <= {
        "a tower",
        "money",
    }
    for text in texts(logitkit.Guard.json_schema(vocabulary, {"type": "integer", "minimum": 7})):
        assert json.loads(text) >= 7
