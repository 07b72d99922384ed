"""--grammar, --ban-text, guards in sequence and stops under guards, on tiny random models."""

import json
import re

import pytest
import test_cli_guards
from cli_checks import assert_one_line, generated
from test_cli_guards import MODES, PROMPTS, SCHEMA, fits_schema
from tiny_models import BOS, write_llama

NESTED = 'root ::= "a" root "b" | [cd]{2}\r\n'
models, llama = test_cli_guards.models, test_cli_guards.llama  # fixtures
every_mode = pytest.mark.parametrize("mode", MODES.values(), ids=MODES)


def is_nested(text):
    found = re.fullmatch("(a*)[cd]{2}(b*)", text)
    return found and len(found[1]) == len(found[2])


def texts(results):
    return [result["text"] for result in results]


@every_mode
@pytest.mark.parametrize("name", ["llama", "t5", "llama.gguf"])
def test_a_grammar_holds_within_the_budget(cli, models, tmp_path, name, mode):
    (path := tmp_path / "nested.gbnf").write_bytes(NESTED.encode("utf-8-sig"))
    results = generated(cli, models[name], *PROMPTS, "--grammar", path, *mode)
    assert all(map(is_nested, texts(results))), results
    for source in "-", NESTED:
        again = generated(cli, models[name], *PROMPTS, "--grammar", source, *mode, input=NESTED)
        assert texts(again) == texts(results)


@every_mode
@pytest.mark.parametrize("name", ["llama", "t5", "llama.gguf"])
def test_what_the_model_would_write_can_be_banned(cli, models, name, mode):
    args = (models[name], *PROMPTS, *mode, "--eos=none", "--max-tokens=24")
    phrases = {
        found for text in texts(generated(cli, *args)) for found in re.findall(r"\w\w?", text)
    }
    assert phrases
    results = generated(cli, *args, *(f"--ban-text={phrase}" for phrase in phrases))
    assert not any(phrase in text for phrase in phrases for text in texts(results))
    assert {(result["finish"], result["forced"]) for result in results} == {("length", False)}


def test_a_ban_that_never_applies_changes_nothing(cli, llama):
    args = (llama, *PROMPTS, *MODES["sampling"], "--stop=e")
    assert generated(cli, *args, "--ban-text=no such phrase") == generated(cli, *args)


@every_mode
def test_a_ban_beside_a_guard_has_no_dead_end(cli, llama, mode):
    args = ("--regex", "[a-c]{4}b|[ab]{7}d", "--ban-text=d", "--ban-text=ab", "--ban-text=bb")
    for text in texts(generated(cli, llama, *PROMPTS, *args, *mode)):
        assert re.fullmatch("(?!.*[ab]b)[a-c]{3}cb", text)


@pytest.mark.parametrize("mode", [(), ("--beams=1",), ("--beams=4",)])
def test_a_banned_choice_is_left_out(cli, llama, mode):
    choices = ("--choice=a lime", "--choice=lime", "--choice=if he led a lamb")
    [result] = generated(cli, llama, "a", *choices, "--ban-text=lim", "--max-tokens=20", *mode)
    assert result["text"] == "if he led a lamb"


@every_mode
def test_thinking_ends_after_its_tokens_and_the_guard_follows(cli, llama, mode):
    args = (llama, *PROMPTS, *mode, "--think-tokens=5", "--json-schema", json.dumps(SCHEMA))
    for result in generated(cli, *args, "--max-tokens=48"):
        assert bytes(result["tokens"][5:13]) == b"</think>"
        assert fits_schema({"text": result["text"].split("</think>", 1)[1]})


def test_thinking_is_free_and_only_the_budget_forces(cli, llama):
    args = (llama, "a", "--eos=none", "--think-end=%%", "--choice=yes", "--choice=no")
    [free] = generated(cli, llama, "a", "--eos=none")
    [capped] = generated(cli, *args, "--think-tokens=6", "--max-tokens=30")
    assert capped["tokens"][:8] == [*free["tokens"][:6], *b"%%"]
    assert not capped["forced"]
    [closed] = generated(cli, *args, "--max-tokens=12")
    assert closed["tokens"] == [*free["tokens"][:8], *b"%%no"]
    assert closed["forced"]


def test_a_special_token_may_end_the_thinking(cli, llama):
    name = json.loads((llama / "tokenizer.json").read_text())["added_tokens"]
    [name] = (token["content"] for token in name if token["id"] == BOS)
    [result] = generated(cli, llama, "a", "--think-tokens=3", "--think-end", name, "--eos=none")
    assert result["tokens"][3] == BOS
    assert (result["finish"], result["forced"]) == ("length", False)


def test_the_default_limit_leaves_room_after_the_thinking(cli, tmp_path):
    model = write_llama(tmp_path, context=1024)
    run = cli(
        "generate", "-m", model, "a", "--jsonl", "--threads=1", "--eos=none", "--think-tokens=300"
    )
    assert len(json.loads(run.stdout)["tokens"]) == 300 + 256


@every_mode
def test_a_marker_switches_the_guard_on(cli, llama, mode):
    letters = ",".join(map(str, b"abc!"))
    args = ("--allow-ids", letters, "--guard-after=!", "--regex=ab?c", "--max-tokens=40")
    found = texts(generated(cli, llama, *PROMPTS, *args, *mode, "--frequency-penalty=2"))
    assert all(re.fullmatch("([abc]|!ab?c)*", text) for text in found), found
    assert any(text.count("!") > 1 for text in found)


@every_mode
def test_a_stop_string_comes_only_after_a_match(cli, llama, mode):
    letters = ",".join(map(str, b"ab;"))
    args = ("--allow-ids", letters, "--regex=[ab;]{3,}", "--stop=;", "--frequency-penalty=9")
    results = generated(cli, llama, *PROMPTS, *args, *mode)
    assert all(re.fullmatch("[ab]{3,}", text) for text in texts(results)), results
    assert "stop" in {result["finish"] for result in results}


@pytest.mark.parametrize(
    ("code", "args", "words"),
    [
        (1, ["--grammar", 'root ::= root "a" | "b"'], "--grammar: the grammar has left recursion"),
        (1, ["--grammar", "root ::= a"], "line 1, column 10"),
        (1, ["--grammar", "/no/file.gbnf"], "/no/file.gbnf"),
        (2, ["--grammar", 'root ::= "a"', "--regex=a"], "just one of"),
        (2, ["--ban-text="], "--ban-text"),
        (2, ["--regex=ab+", "--ban-text=ab"], "without a banned phrase"),
        (2, ["--guard-after=x"], "--guard-after needs"),
        (2, ["--regex=a", "--stop=b", "--min-tokens=3"], "--min-tokens does not go"),
    ],
)
def test_faults_are_found_before_the_model(cli, code, args, words):
    assert_one_line(cli("generate", "-m", "/no/model", "hi", *args), code, words)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--think-tokens=9", "--ban-text=think"], "could keep the thinking from ending"),
        (["--think-tokens=9", "--regex=abc", "--max-tokens=10"], "needs 11 tokens"),
        (["--think-end=<|im_end|>"], "ends the text, or is banned"),
        (["--choice=ab", "--choice=b", "--ban-text=b"], "every choice holds"),
    ],
)
def test_faults_that_depend_on_the_model(cli, llama, args, words):
    assert_one_line(cli("generate", "-m", llama, "hi", *args), 1, words)


def test_the_options_are_in_the_key_of_the_cache(llama):
    logitkit = pytest.importorskip("package_tools").logitkit
    requests = [
        {"grammar": NESTED},
        {"grammar": NESTED.replace("cd", "ef")},
        {"grammar": NESTED, "ban_text": "c"},
        {"grammar": NESTED, "ban_text": ["d"]},
        {"grammar": NESTED, "stop": "c"},
        {"grammar": NESTED, "stop": "d"},
        {"grammar": NESTED, "think_tokens": 1},
        {"grammar": NESTED, "think_tokens": 2},
        {"grammar": NESTED, "think_tokens": 2, "think_end": "%"},
        {"grammar": NESTED, "guard_after": "%"},
    ]

    def generate(model, options):
        return model.generate("a", max_tokens=16, **options)[0].text

    shared = logitkit.Model(llama, threads=1)
    alone = [generate(logitkit.Model(llama, threads=1), options) for options in requests]
    assert [generate(shared, options) for options in requests] == alone
    assert len(set(alone)) >= 7
