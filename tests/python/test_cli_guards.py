"""`generate` under guards, on tiny random models. Python's re and jsonschema judge the texts."""

import json
import math
import re

import jsonschema
import numpy as np
import pytest
from cli_checks import assert_one_line, generated, json_lines, on_terminal, succeeded
from test_tokenizer_gguf import NORMAL, fields_of
from tiny_gguf import from_folder, gguf_bytes
from tiny_models import IM_END, WIDTH, write_json, write_llama, write_t5

PROMPTS = ["a", "be a jam", "if a lime died"]
CHOICES = ["a", "a lime", "bad", "badge", "if he led a lamb"]
CHOOSE = [f"--choice={choice}" for choice in CHOICES]
PATTERN = "[a-m]{2,5}( [a-m]{1,3}){1,2}"
SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 6},
        "sizes": {"type": "array", "items": {"type": "integer", "minimum": 1}, "minItems": 1},
    },
    "required": ["name", "sizes"],
    "additionalProperties": False,
}
MODES = {
    "greedy": ("--beams", 1),
    "sampling": ("--samples", 4, "--temperature", 2, "--seed", 1),
    "beams": ("--beams", 4, "--n-best", 4),
}


def write_gguf(folder, write, tokenizer):
    """A tiny model with one of the tokenizers of tests/data, which gets the letters it lacks."""
    metadata, tensors = from_folder(write(folder))
    fields = {key: value for key, value in fields_of(tokenizer).items() if key != "chat_template"}
    for character in sorted(set("abcdefghijklm.,'") - set(fields["tokens"])):
        for key, value in {"tokens": character, "token_type": NORMAL, "scores": -20.0}.items():
            fields[key].append(value)
    fields["eos_token_id"] = fields["tokens"].index("</s>")
    random = np.random.default_rng(2)
    for name in ("token_embd.weight", "output.weight"):
        tensors[name] = random.normal(0, WIDTH**-0.5, (len(fields["tokens"]), WIDTH))
    metadata |= {f"tokenizer.ggml.{key}": value for key, value in fields.items()}
    (folder / "model.gguf").write_bytes(gguf_bytes(metadata, tensors))
    return folder / "model.gguf"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    new = tmp_path_factory.mktemp
    return {
        "llama": write_llama(new("llama")),
        "t5": write_t5(new("t5")),
        "llama.gguf": write_gguf(new("gguf"), write_llama, "sentence"),
        "t5.gguf": write_gguf(new("gguf"), write_t5, "unigram"),
    }


@pytest.fixture(params=["llama", "t5", "llama.gguf", "t5.gguf"])
def model(request, models):
    return models[request.param]


@pytest.fixture
def llama(models):
    return models["llama"]


def fits_schema(result):
    return jsonschema.Draft202012Validator(SCHEMA).is_valid(json.loads(result["text"]))


GUARDS = {
    "allow": (["--allow-ids=4,5", "--allow-ids=20"], lambda r: set(r["tokens"]) <= {4, 5, 20}),
    "ban": (["--ban-ids", ",".join(map(str, range(12, 4000)))], lambda r: max(r["tokens"]) < 12),
    "choice": (CHOOSE, lambda r: r["text"] in CHOICES),
    "regex": (["--regex", PATTERN], lambda r: re.fullmatch(PATTERN, r["text"])),
    "schema": (["--json-schema", "-"], fits_schema),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("name", "guard"),
    [
        (name, guard)
        for name in ("llama", "t5", "llama.gguf")
        for guard in GUARDS
        if (name, guard) != ("t5", "schema")
    ],
)
def test_results_obey_the_guard_at_every_window(cli, models, name, guard, mode):
    flags, obeys = GUARDS[guard]
    args = (*PROMPTS, *flags, *MODES[mode], "--max-tokens", 32)
    args += ("--repetition-penalty", 1.3, "--frequency-penalty", 0.2)
    first, *others = (
        generated(cli, models[name], *args, "--window", window, input=json.dumps(SCHEMA))
        for window in (1, 2, 8, 32)
    )
    assert {result["prompt"] for result in first} == {0, 1, 2}
    assert all(map(obeys, first)), first
    assert others == [first] * 3


def test_a_window_saves_read_backs(cli, llama):
    args = ("generate", "-m", llama, "a", "--eos", "none", "--max-tokens", 32, "--ban-ids", IM_END)
    args += ("--draft", "none")
    assert "32 read-backs, 1.00 a token" in cli(*args, "--window", 1).stderr
    # The step that reads the prompt is read back alone.
    assert " 5 read-backs, 0.16 a token" in cli(*args, "--window", 8).stderr


def test_an_n_best_list_holds_distinct_texts(cli, model):
    results = generated(cli, model, "a", "--regex", "(a|he|the?)( a| he){0,2}", "--n-best", 16)
    texts = [result["text"] for result in results]
    assert len(set(texts)) == len(texts) > 1


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("text", ["a . b , i 'm", " a", "a  b "])
@pytest.mark.parametrize("name", ["llama.gguf", "t5.gguf"])
def test_the_printed_text_is_exactly_the_match(cli, models, name, text, mode):
    """Unguarded, the T5 would tidy the spaces, and both drop one at the start of a text."""
    args = ("a", "--choice", text, *MODES[mode], "--max-tokens", 20)
    assert {result["text"] for result in generated(cli, models[name], *args)} == {text}


def test_an_ordinary_token_as_eos_is_no_part_of_the_text(cli, llama):
    [result] = generated(cli, llama, "a", "--regex", "[ab]{3}", "--eos", ord("a"))
    assert (result["text"], result["tokens"], result["finish"]) == ("bbb", list(b"bbba"), "eos")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("ids", ["--ban-ids=121", "--allow-ids=97,122"])
def test_the_budget_holds_when_a_list_blocks_the_short_way(cli, llama, ids, mode):
    results = generated(cli, llama, *PROMPTS, "--regex", "a*(y|zzzz)", ids, *MODES[mode])
    assert all(re.fullmatch("a*zzzz", result["text"]) for result in results)


def test_a_text_without_an_eos_ends_when_it_is_complete(cli, llama):
    [result] = generated(cli, llama, "a", "--regex", "€", "--eos", "none")
    assert (result["text"], result["finish"]) == ("€", "stop")


def test_classification_finds_every_choice(cli, model):
    results = generated(cli, model, *PROMPTS, *CHOOSE, "--n-best", 9, "--max-tokens", 20)
    for index in range(len(PROMPTS)):
        ranking = [result for result in results if result["prompt"] == index]
        assert sorted(result["text"] for result in ranking) == CHOICES
        masses = [math.exp(result["total"]) for result in ranking]
        assert masses == sorted(masses, reverse=True)
        shares = [mass / sum(masses) for mass in masses]
        assert [result["probability"] for result in ranking] == pytest.approx(shares, rel=1e-5)
    best = generated(cli, model, *PROMPTS, *CHOOSE, "--max-tokens", 20)
    assert best == results[:: len(CHOICES)]


def test_a_choice_has_the_tokens_and_total_that_score_gives_it(cli, models):
    t5 = models["t5.gguf"]
    scored = json_lines(succeeded(cli("score", "-m", t5, "--jsonl", "--given", "a", *CHOICES)))
    chosen = generated(cli, t5, "a", *CHOOSE, "--n-best", 5, "--max-tokens", 20)
    for ours, expected in zip(sorted(chosen, key=lambda r: r["text"]), scored, strict=True):
        assert ours["tokens"] == expected["tokens"]
        assert ours["total"] == pytest.approx(expected["score"], rel=1e-5)


@pytest.mark.parametrize("search", [(), ("--beams", 4)])
def test_a_choice_that_fills_the_budget_pays_for_its_eos(cli, llama, search):
    args = ("--ids=97,98", "--choice", "x", "yz", "--n-best", 2, *search)
    roomy = generated(cli, llama, *args)
    assert generated(cli, llama, *args, "--context", 4) == roomy
    for result in roomy:
        if result["text"] == "yz":
            result.update(tokens=list(b"yz"), logprobs=result["logprobs"][:2], finish="length")
    assert generated(cli, llama, *args, "--max-tokens", 2) == roomy
    tight = cli("generate", "-m", llama, "--ids=97,98", "--choice=yz", "--context=3", *search)
    assert_one_line(tight, 1, "context of 3")


@pytest.mark.parametrize(
    "config",
    [
        {"no_repeat_ngram_size": 2},
        {"min_new_tokens": 2},
        {"min_length": 6},
        {"bad_words_ids": [[97, 98]]},
    ],
)
def test_classification_ignores_the_models_bans(cli, tmp_path, config):
    args = (write_llama(tmp_path), "--ids=97,98,97", f"--eos={IM_END}", "--n-best", 3)
    args += ("--choice", "b", "c", "cde")
    expected = generated(cli, *args)
    write_json(tmp_path / "generation_config.json", config)
    assert generated(cli, *args) == expected


@pytest.mark.parametrize(
    ("line", "spelled_out"),
    [
        ("a b --choice x y", "a b --choice x --choice y"),
        ("--choice x y -- a b", "a b --choice x --choice y"),
        ("--choice x --choice y a b", "a b --choice x --choice y"),
        ("--choice x --choice y a -q b", "a b --choice x --choice y"),
        ("--choice x a", "a --choice x"),
        ("--choice x y --prompts -", "a --choice x --choice y"),
        ("--choice x y --ids 1,2 3", "--ids 1,2 --ids 3 --choice x --choice y"),
    ],
)
def test_bare_words_behind_a_list_option(cli, llama, line, spelled_out):
    got, expected = (
        generated(cli, llama, "--n-best", 4, *words.split(), input="a\n")
        for words in (line, spelled_out)
    )
    assert got == expected


def test_a_text_guard_widens_an_n_best_search(cli, llama):
    def run(*args):
        return generated(cli, llama, *PROMPTS, "--regex", PATTERN, *args)

    for n_best, beams in ((2, 16), (10, 40)):
        wide, narrow = (run("--n-best", n_best, "--beams", n) for n in (beams, n_best))
        assert run("--n-best", n_best) == wide != narrow


def test_a_short_list_is_pointed_out(cli, llama):
    def errors(*args):
        return cli("generate", "-m", llama, "a", "--threads", 1, *args).stderr

    note = "found 2 of the 3 results asked for; a higher --beams may find more"
    assert note in errors("--regex=x|y", "--n-best=3")
    assert errors("--regex=x|y", "--n-best=3", "--quiet") == ""
    assert "found" not in errors("--regex=x|y", "--n-best=2")
    assert "found" not in errors("--choice", "x", "y", "--n-best=3")


def test_a_guard_that_does_not_fit_names_the_context(cli, llama):
    run = cli("generate", "-m", llama, "--ids=1,2,3", "--regex=a{7}", "--context=8")
    assert_one_line(run, 1, "context of 8 tokens has room for 6")


@pytest.mark.parametrize("mode", MODES)
def test_bans_yield_to_a_guard(cli, llama, mode):
    args = ("a", "--regex=a{3}", "--min-tokens=9", "--no-repeat-ngram=1", *MODES[mode])
    assert {(r["text"], r["finish"]) for r in generated(cli, llama, *args)} == {("aaa", "eos")}


def test_repeated_choices_and_several_eos_ids_count_once(cli, llama):
    args = ("a", "--choice=x", "--choice=xy", "--choice=x", "--eos", "1,2,3", "--n-best", 5)
    assert sorted(result["text"] for result in generated(cli, llama, *args)) == ["x", "xy"]
    [only] = generated(cli, llama, "a", "--choice", 'a "\\\n')
    assert (only["text"], only["probability"]) == ('a "\\\n', 1)


def test_only_a_terminal_shows_probabilities_beside_the_text(cli, build_dir, llama):
    args = ("a", "--choice=x", "--choice=y", "--n-best", 2)
    results = generated(cli, llama, *args)
    plain = succeeded(cli("generate", "-m", llama, *args))
    assert plain.split() == [result["text"] for result in results]
    seen = on_terminal(build_dir / "logitkit", "generate", "-m", llama, *args)
    assert seen == "".join(f"{r['text']}  ({r['probability']:.1%})\n" for r in results)


def test_a_schema_file_from_windows(cli, llama, tmp_path):
    path = tmp_path / "schema.json"
    path.write_text(json.dumps(SCHEMA, indent=1), encoding="utf-8-sig", newline="\r\n")
    args = ("a", "--max-tokens", 40, "--json-schema")
    assert generated(cli, llama, *args, path) == generated(
        cli, llama, *args, "-", input=json.dumps(SCHEMA)
    )


def test_the_json_limits(cli, llama):
    def texts(schema, *limits):
        args = ("a", "--json-schema", "-", "--samples", 40, "--seed", 1, "--max-tokens", 40)
        return [r["text"] for r in generated(cli, llama, *args, *limits, input=json.dumps(schema))]

    nest = {"type": "array", "items": {"$ref": "#"}, "maxItems": 1}
    for spaces in (0, 3):
        runs = re.findall(" *", "".join(texts(nest, "--json-spaces", spaces)))
        assert max(map(len, runs)) == spaces
    depths = [max(text.count("[") for text in texts(nest, "--json-depth", n)) for n in (1, 2)]
    assert depths[0] + 1 == depths[1]
    closed = {"type": "object", "properties": {"a": {"const": 1}}, "minProperties": 2}
    assert all(len(json.loads(text)) > 1 for text in texts(closed, "--json-keys", "any"))


@pytest.mark.parametrize(
    ("text", "word"),
    [("", ""), ('{"type": ', ""), ('{"$ref": "a.json"}', "$ref"), ("{\0}", "zero byte")],
)
def test_a_bad_schema_is_reported_before_the_model_is_sought(cli, text, word):
    run = cli("generate", "-m", "/no/model", "a", "--json-schema", "-", input=text)
    assert_one_line(run, 1, "standard input", word)


def test_what_the_model_cannot_satisfy_is_said_once(cli, models, llama, tmp_path):
    def run(model, *args):
        return cli("generate", "-m", model, *PROMPTS, *args)

    schema = tmp_path / "schema.json"
    assert_one_line(run(llama, "--json-schema", schema), 1, "cannot open", "schema.json")
    write_json(schema, SCHEMA)
    assert_one_line(run(models["t5"], "--json-schema", schema), 1, "schema.json", "vocabulary")
    assert_one_line(run(llama, "--regex", "a{20}", "--max-tokens", 19), 1, "--regex", "20", "19")
    assert_one_line(run(llama, "--regex", "ab", "--ban-ids", ord("b")), 1, "--regex")
    assert_one_line(run(models["t5"], "--choice=a", "--choice=zoo"), 1, '--choice "zoo"')
    assert_one_line(run(llama, "--choice=a", "--choice=long", "--max-tokens=3"), 1, '"long"')
    for no_eos in ("--eos=none", f"--ban-ids={IM_END}", "--allow-ids=97,98"):
        assert_one_line(
            run(llama, "--choice=ab", "--choice=a", no_eos), 1, '"a" is the start of "ab"'
        )


def test_a_pattern_that_only_the_empty_text_matches(cli, llama):
    [result] = generated(cli, llama, "a", "--regex=")
    assert (result["text"], result["tokens"]) == ("", [IM_END])
