"""A model's own generation settings, each honoured or refused by name. transformers and llama.cpp
say what they mean."""

import math
import re

import llama_tools
import pytest
from cli_checks import assert_one_line, generated, json_lines
from test_cli_guards import write_gguf
from test_tokenizer_gguf import CONTROL, NORMAL
from tiny_gguf import from_folder, gguf_bytes
from tiny_models import BOS, IM_END, write_json, write_llama, write_t5

IDS = [BOS, *b"abcab"]
PROMPT = ("--ids", ",".join(map(str, IDS)))
SAMPLE, SEARCH = ("--temperature", 1, "--seed", 1), ("--beams", 2)


@pytest.fixture
def llama(tmp_path):
    return write_llama(tmp_path)


def configure(folder, **settings):
    write_json(folder / "generation_config.json", settings)


def gguf_of(folder, **more):
    metadata, tensors = from_folder(folder)
    (folder / "m.gguf").write_bytes(gguf_bytes(metadata | more, tensors))
    return folder / "m.gguf"


def sampling(**keys):
    return {f"general.sampling.{key}": value for key, value in keys.items()}


def run(cli, model, *args):
    """With the model's own token limit."""
    return cli("generate", "-m", model, "--jsonl", "--threads", 1, "--quiet", *args)


def tokens(cli, model, *args):
    return [result["tokens"] for result in generated(cli, model, *PROMPT, *args)]


REFUSED = {
    "begin_suppress_tokens": ([5], ()),
    "forced_bos_token_id": (0, ()),
    "forced_eos_token_id": (IM_END, ()),
    "encoder_repetition_penalty": (1.2, ()),
    "encoder_no_repeat_ngram_size": (2, ()),
    "exponential_decay_length_penalty": ([2, 1.5], ()),
    "guidance_scale": (1.5, ()),
    "token_healing": (True, ()),
    "watermarking_config": ({"bias": 2.0}, ()),
    "max_time": (1.0, ()),
    "force_words_ids": ([[5]], ()),
    "dola_layers": ("high", ()),
    "penalty_alpha": (0.6, ()),
    "num_beams": (300, ()),
    "epsilon_cutoff": (3e-4, SAMPLE),
    "eta_cutoff": (3e-4, SAMPLE),
    "top_h": (0.4, SAMPLE),
    "num_beam_groups": (2, SEARCH),
    "renormalize_logits": (True, SEARCH),
}


@pytest.mark.parametrize("key", REFUSED)
def test_what_we_lack_is_refused_where_it_counts(cli, llama, key):
    value, mode = REFUSED[key]
    configure(llama, **{key: value})
    assert_one_line(run(cli, llama, *PROMPT, *mode), 1, key, "--ignore-setting")
    assert tokens(cli, llama, *mode, "--ignore-setting", key, "--max-tokens", 2)
    if mode:
        assert tokens(cli, llama)
    assert cli("score", "-m", llama, *PROMPT).returncode == 0


def test_settings_that_are_off_pass(cli, llama):
    want = tokens(cli, llama, *SAMPLE)
    off = {"begin_suppress_tokens": [], "encoder_repetition_penalty": 1.0, "eta_cutoff": 0.0}
    configure(llama, **off, token_healing=False, forced_bos_token_id=None, num_beam_groups=1)
    assert tokens(cli, llama, *SAMPLE) == want


@pytest.mark.parametrize(
    ("key", "value"),
    [("sequence_bias", {"(5,)": 1}), ("sequence_bias", [[[5]]]), ("stop_strings", [""])],
)
def test_a_malformed_setting_is_named(cli, llama, key, value):
    configure(llama, **{key: value})
    assert_one_line(run(cli, llama, *PROMPT), 1, "generation_config.json", key)


def test_max_length_counts_each_prompt(cli, llama):
    configure(llama, max_length=300, eos_token_id=[])
    long = ",".join(["97"] * 300)
    results = json_lines(run(cli, llama, "--ids", "97", "97,98,99", long).stdout)
    assert [len(result["tokens"]) for result in results] == [299, 297, 0]
    assert "max_length of 300" in results[2]["error"]
    assert len(generated(cli, llama, "--ids", long)[0]["tokens"]) == 12


def test_stop_strings_yield_to_an_option(cli, llama):
    configure(llama, sequence_bias=[[[120], 50], [[120, 121], 99]], stop_strings="yx")
    assert generated(cli, llama, "a")[0]["text"] == "x"
    assert generated(cli, llama, "a", "--stop", "yxy")[0]["tokens"] == [*b"xyxy"]
    assert generated(cli, llama, "a", "--ignore-setting", "stop_strings")[0]["text"] == "xy" * 6
    assert_one_line(run(cli, llama, "a", "--ignore-setting", "sequence_bias"), 1, "sequence_bias")


def test_a_logit_bias_joins_those_of_the_model(cli, llama):
    configure(llama, sequence_bias=[[[120], 50], [[120, 121], 99]])
    assert generated(cli, llama, "a", "--logit-bias", "122=70")[0]["text"] == "z" * 12
    assert generated(cli, llama, "a", "--logit-bias", "121=-inf")[0]["text"] == "x" * 12
    line = '{"prompt": "a", "max_tokens": 4, "logit_bias": {"120": -50, "97": 40}}'
    [result] = json_lines(cli("generate", "-m", llama, "--requests=-", input=line).stdout)
    assert result["text"] == "aaaa"
    assert_one_line(run(cli, llama, "a", "--logit-bias", "99999=1"), 1, "99999")


def test_a_suppressed_token_is_no_way_out_for_a_guard(cli, llama):
    configure(llama, suppress_tokens=[ord("y")])
    [result] = generated(cli, llama, "a", "--regex", "a*(y|zzzz)", "--max-tokens", 5)
    assert result["text"].endswith("zzzz")


def test_an_empty_prompt_starts_from_the_bos(cli, llama):
    want = generated(cli, llama, "--ids", BOS)
    assert generated(cli, llama, "") == want
    text = (llama / "tokenizer.json").read_text()
    write_json(llama / "tokenizer.json", json_lines(text + "\n")[0] | {"post_processor": None})
    assert cli("tokenize", "-m", llama, "").stdout == "\n"
    assert generated(cli, llama, "") == want


def test_minus_one_turns_top_k_off(cli, llama):
    configure(llama, do_sample=True, top_k=1)
    off = tokens(cli, llama, "--seed", 1, "--top-k", 0)
    assert tokens(cli, llama, "--seed", 1, "--top-k", -1) == off != tokens(cli, llama, "--seed", 1)


# ---- Against transformers ----


def reference(folder):
    transformers = pytest.importorskip("transformers")
    encodes = transformers.AutoConfig.from_pretrained(folder).is_encoder_decoder
    kind = transformers.AutoModelForSeq2SeqLM if encodes else transformers.AutoModelForCausalLM
    return kind.from_pretrained(folder)


def their_output(folder, ids, **more):
    torch = pytest.importorskip("torch")
    model, inputs = reference(folder), torch.tensor([ids])
    out = model.generate(
        inputs, attention_mask=torch.ones_like(inputs), return_dict_in_generate=True, **more
    )
    return out.sequences[0, 1 if model.config.is_encoder_decoder else len(ids) :].tolist(), out


@pytest.mark.oracle
@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize(("write", "ids"), [(write_llama, IDS), (write_t5, [5, 9, 7, 1])])
def test_settings_mean_what_they_mean_in_transformers(cli, tmp_path, write, ids, beams):
    folder, prompt = write(tmp_path), ("--ids", ",".join(map(str, ids)))
    base = {"num_beams": beams, "decoder_start_token_id": 0, "pad_token_id": 0, "max_length": 17}
    configure(folder, **base, eos_token_id=2)
    plain, _ = their_output(folder, ids)
    cases = [
        {"suppress_tokens": plain[:3]},
        {"suppress_tokens": [plain[2]], "eos_token_id": plain[2]},
        {"sequence_bias": [[[plain[0], 11], 30.0], [[plain[0], 11, 12], 30.0], [[13], -math.inf]]},
        {"max_length": 9},
        {"max_new_tokens": 3},
        {"min_new_tokens": 1, "min_length": 16, "sequence_bias": [[[2], 30.0]]},
    ]
    for case in cases:
        configure(folder, **base | {"eos_token_id": 2} | case)
        want, _ = their_output(folder, ids)
        assert want != plain or "suppress_tokens" in case
        assert json_lines(run(cli, folder, *prompt).stdout)[0]["tokens"] == want, case


@pytest.mark.oracle
def test_top_logprobs_are_those_of_transformers(cli, llama):
    configure(llama, eos_token_id=IM_END)
    _, out = their_output(llama, IDS, max_new_tokens=12, output_scores=True)
    [got] = generated(cli, llama, *PROMPT, "--top-logprobs", 20)
    for pairs, scores in zip(got["top_logprobs"], out.scores, strict=True):
        values, ids = scores[0].double().log_softmax(-1).topk(20)
        assert [token for token, _ in pairs] == ids.tolist()
        assert [value for _, value in pairs] == pytest.approx(values.tolist(), abs=1e-4)
    assert_one_line(run(cli, llama, *PROMPT, "--top-logprobs", 2, *SEARCH), 1, "--top-logprobs")


@pytest.mark.oracle
def test_do_sample_alone_draws_the_tokens_that_transformers_can(cli, llama):
    configure(llama, do_sample=True, eos_token_id=IM_END)
    _, out = their_output(llama, IDS, max_new_tokens=1, output_scores=True)
    theirs = set(out.scores[0][0].isfinite().nonzero().flatten().tolist())
    drawn = tokens(cli, llama, "--samples", 3000, "--seed", 1, "--max-tokens", 1)
    assert {first for (first,) in drawn} == theirs


@pytest.mark.oracle
def test_each_of_a_thousand_labels_has_the_share_that_transformers_gives_it(cli, llama):
    torch = pytest.importorskip("torch")
    labels = [str(number) for number in range(1000)]
    rows = [[*IDS, *label.encode(), IM_END] for label in labels]
    padded = torch.tensor([row + [0] * (len(IDS) + 4 - len(row)) for row in rows])
    with torch.no_grad():
        logprobs = reference(llama)(padded[:, :-1]).logits.double().log_softmax(-1)
    taken = logprobs.gather(2, padded[:, 1:, None])[..., 0]
    totals = torch.stack(
        [taken[i, len(IDS) - 1 : len(row) - 1].sum() for i, row in enumerate(rows)]
    )
    shares = dict(zip(labels, totals.softmax(0).tolist(), strict=True))

    configure(llama, eos_token_id=IM_END, repetition_penalty=1.5, suppress_tokens=[ord("7")])
    results = generated(cli, llama, "--choice", *labels, *PROMPT, "--n-best", 1000)
    assert {r["text"]: r["probability"] for r in results} == pytest.approx(shares, rel=1e-4)
    assert results[0]["text"] == max(shares, key=shares.get)


# ---- Labels ----


def test_labels_keep_only_the_penalty_that_is_given(cli, llama):
    args = ("abc", "--choice", "a", "b", "z", "--n-best", 3)
    plain = generated(cli, llama, *args)
    penalised = generated(cli, llama, *args, "--repetition-penalty", 1.5)
    configure(llama, repetition_penalty=1.5)
    assert generated(cli, llama, *args) == plain != penalised
    assert generated(cli, llama, *args, "--repetition-penalty", 1.5) == penalised


@pytest.mark.parametrize("mode", [("--beams", 4), ("--temperature", 0)])
def test_a_models_bans_spare_choices_in_any_mode(cli, llama, mode):
    args = ("abab", "--choice", "ab", "ba", *mode)
    plain = generated(cli, llama, *args)
    configure(llama, no_repeat_ngram_size=2, bad_words_ids=[[97], [98]], min_new_tokens=5)
    assert generated(cli, llama, *args) == plain


@pytest.mark.parametrize(
    ("key", "flag"),
    [("no_repeat_ngram_size", "--no-repeat-ngram"), ("min_new_tokens", "--min-tokens")],
)
def test_a_given_ban_holds_for_choices_even_if_the_model_has_it_too(cli, llama, key, flag):
    args = ("--beams", 8, "--n-best", 3, "aba", "--choice", "b", "bx", "xyz")
    plain, banned = generated(cli, llama, *args), generated(cli, llama, flag, 2, *args)
    configure(llama, **{key: 2})
    assert generated(cli, llama, *args) == plain != banned
    assert generated(cli, llama, flag, 2, *args) == banned


def test_a_label_may_end_with_any_eos(cli, llama):
    def total(eos):
        return generated(cli, llama, "a", "--choice", "xy", "--eos", eos)[0]["total"]

    assert math.exp(total("1,2,3")) == pytest.approx(
        sum(math.exp(total(n)) for n in (1, 2, 3)), rel=1e-4, abs=0
    )


def test_a_label_is_spelled_as_it_is_behind_its_prompt(cli, tmp_path):
    model = write_gguf(tmp_path, write_llama, "sentence")
    labels = ["the", " the", "and then", " there is", "is", " a"]
    scored = json_lines(cli("score", "-m", model, "--jsonl", "--given", "a\n", *labels).stdout)
    chosen = generated(cli, model, "a\n", "--choice", *labels, "--n-best", 9)
    assert {r["text"]: r["tokens"][:-1] for r in chosen} == {r["text"]: r["tokens"] for r in scored}


def test_a_prompt_fails_alone_among_many_labels(cli, llama):
    labels = [f"--choice={number}" for number in [*range(300), 7]]
    done = run(cli, llama, "a", "b" * 600, "a", *labels, "--n-best", 400)
    results = json_lines(done.stdout)
    assert [result["prompt"] for result in results] == [0] * 300 + [1] + [2] * 300
    assert [result["rank"] for result in results[:300]] == [*range(300)]
    assert [result | {"prompt": 0} for result in results[301:]] == results[:300]
    assert math.fsum(result["probability"] for result in results[:300]) == pytest.approx(1)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "the context holds" in results[300]["error"]


# ---- GGUF ----


def test_a_gguf_suppresses_tokens(cli, llama):
    [plain] = tokens(cli, gguf_of(llama))
    [rest] = tokens(cli, gguf_of(llama, **{"tokenizer.ggml.suppress_tokens": plain[:2]}))
    assert rest == tokens(cli, llama, "--ban-ids", f"{plain[0]},{plain[1]}")[0] != plain


@pytest.mark.parametrize(("last", "window"), [(None, 64), (3, 3), (-1, 0)])
def test_a_gguf_limits_its_penalty(cli, llama, last, window):
    path = gguf_of(llama, **sampling(penalty_repeat=9.0, penalty_last_n=last))
    args = ("--eos", "none", "--max-tokens", 200)
    [got] = tokens(cli, path, *args)
    assert [got] == tokens(cli, llama, *args, "--repetition-penalty", 9, "--penalty-window", window)
    history = IDS + got
    last_seen = {}
    gaps = []
    for at, token in enumerate(history):
        gaps += [at - last_seen[token]] if token in last_seen and at >= len(IDS) else []
        last_seen[token] = at
    assert min(gaps, default=0) > window if window else min(gaps, default=99) > 64


@pytest.mark.parametrize(
    ("key", "value"), [("mirostat", 2), ("xtc_probability", 0.5), ("sequence", "temperature;top_k")]
)
def test_samplers_of_a_gguf_that_we_lack_are_refused(cli, llama, key, value):
    path = gguf_of(llama, **sampling(temp=1.0, **{key: value}))
    assert_one_line(run(cli, path, *PROMPT), 1, f"general.sampling.{key}")
    assert tokens(cli, path, "--temperature", 0) == tokens(cli, llama)


@pytest.mark.oracle
def test_a_gguf_that_samples_has_the_filters_of_llama_cpp(cli, llama):
    header = (llama_tools.source() / "common/common.h").read_text()
    flags = []
    for name in ("top_k", "top_p", "min_p"):
        value = re.search(rf"{name} += ([0-9.]+)", header)[1]
        flags += [f"--{name.replace('_', '-')}", value]
    args = ("--samples", 200, "--seed", 1)
    got = tokens(cli, gguf_of(llama, **sampling(temp=0.3)), *args)
    assert got == tokens(cli, llama, *args, "--temperature", 0.3, *flags)


def test_control_tokens_that_end_a_text_in_llama_cpp(cli, llama):
    [[first, *_]] = tokens(cli, llama, "--eos", "none")

    def finish(name, kind):
        names, kinds = [f"t{id_}" for id_ in range(IM_END + 1)], [NORMAL] * (IM_END + 1)
        names[first], kinds[first] = name, kind
        more = {"tokenizer.ggml.tokens": names, "tokenizer.ggml.token_type": kinds}
        return generated(cli, gguf_of(llama, **more), *PROMPT)[0]["finish"]

    assert finish("<|file_sep|>", CONTROL) == finish("<end_of_turn>", CONTROL) == "eos"
    assert finish("</s>", NORMAL) == finish("<|im_start|>", CONTROL) == "length"
    path = gguf_of(llama, **{"tokenizer.ggml.fim_sep_token_id": first})
    assert tokens(cli, path) == [[first]]
