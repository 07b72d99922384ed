"""`generate`, on tiny random models. The Llama has a token a byte, so it rarely writes UTF-8."""

import json
import math
import os
import signal
from pathlib import Path

import pytest
from cli_checks import assert_one_line, json_lines, succeeded
from tiny_models import BOS, CONTEXT, IM_END, T5_PIECES, write_json, write_llama, write_t5

SHORT = ("--max-tokens", 24, "--eos", "none", "--threads", 1)
PROMPTS = ["a", "be a jam", "if a lime died"]


def llama_text(tokens):
    return bytes(token for token in tokens if token < 256).decode(errors="replace")


@pytest.fixture
def llama(tmp_path):
    return write_llama(tmp_path / "llama")


@pytest.fixture(params=[write_llama, write_t5])
def model(request, tmp_path):
    return request.param(tmp_path / "model")


@pytest.fixture
def results(cli):
    def run(folder, *args):
        return json_lines(succeeded(cli("generate", "-m", folder, "--jsonl", *SHORT, *args)))

    return run


@pytest.fixture
def tokens(results, llama):
    """What the Llama generates for one prompt, with a fixed seed."""
    return lambda *args: results(llama, "hello", "--seed", 7, *args)[0]["tokens"]


def test_the_fields_of_jsonl(results, llama):
    for index, result in enumerate(results(llama, *PROMPTS)):
        assert " ".join(result) == "prompt text tokens logprobs score total finish seed rank forced"
        assert (result["prompt"], result["finish"], result["seed"]) == (index, "length", 0)
        assert len(result["tokens"]) == len(result["logprobs"]) == 24
        assert result["score"] == result["total"] == pytest.approx(math.fsum(result["logprobs"]))
        assert max(result["logprobs"]) < 0


def test_any_bytes_give_valid_json_and_the_same_plain_text(cli, results, llama):
    args = ("a", "b", "--samples", 40, "--temperature", 5, "--seed", 1)
    drawn = results(llama, *args)
    assert [result["prompt"] for result in drawn] == [0] * 40 + [1] * 40
    texts = [result["text"] for result in drawn]
    assert texts == [llama_text(result["tokens"]) for result in drawn]
    assert set('\0\r\n"\\\ufffd') < set("".join(texts))
    assert len(set(texts[:40])) == 40
    assert succeeded(cli("generate", "-m", llama, *SHORT, *args)) == "\n".join(texts) + "\n"


def test_t5_text_has_no_space_in_front(results, tmp_path):
    drawn = results(write_t5(tmp_path), "a b", "--samples", 8, "--seed", 1)
    texts = ["".join(T5_PIECES[t - 3] for t in r["tokens"] if t >= 3) for r in drawn]
    assert any(text.startswith("▁") for text in texts)
    assert [r["text"] for r in drawn] == [t.removeprefix("▁").replace("▁", " ") for t in texts]


@pytest.mark.parametrize("args", [(), ("--top-k", 20, "--seed", 2**64 - 2)])
def test_a_prompt_of_a_batch_gives_what_it_gives_alone(results, model, args):
    alone = [results(model, text, *args)[0] | {"prompt": i} for i, text in enumerate(PROMPTS)]
    assert results(model, *PROMPTS, *args) == alone
    assert alone[0]["seed"] == (args[-1] if args else 0)


def test_threads_and_instruction_sets_change_nothing(cli, results, model):
    args = (*PROMPTS, "--top-p", 0.9, "--seed", 3, "--quantize", "q4_k")
    expected = results(model, *args)
    for isa in succeeded(cli("devices")).split("instruction sets:")[1].split():
        assert results(model, *args, "--isa", isa, "--threads", 3) == expected


def test_quantize_and_precision_reach_the_model(results, llama):
    choices = [
        (),
        ("--precision", "fast"),
        ("--quantize", "q4_k"),
        ("--quantize=q4_k", "--precision=f32"),
    ]
    assert len({results(llama, "a", *args)[0]["score"] for args in choices}) == len(choices)


def test_ids_need_no_tokenizer(cli, results, model):
    ids = [f"--ids={line}" for line in succeeded(cli("tokenize", "-m", model, *PROMPTS)).split()]
    expected = results(model, *PROMPTS)
    assert results(model, *ids) == expected
    (model / "tokenizer.json").unlink()
    assert results(model, *ids) == [result | {"text": ""} for result in expected]
    plain = cli("generate", "-m", model, *SHORT, *ids, "--quiet")
    assert succeeded(plain).split() == [",".join(map(str, r["tokens"])) for r in expected]
    assert plain.stderr == ""
    assert_one_line(cli("generate", "-m", model, *ids, "--stop", "a"), 1, "tokenizer.json")


def test_chat_uses_the_ids_that_tokenize_shows(cli, results, llama):
    ids = succeeded(cli("tokenize", "-m", llama, "--system", "s", "hi")).strip()
    [plain] = results(llama, "--ids", ids)
    reply = {"content": plain["text"], "thoughts": "", "tool_calls": []}
    assert results(llama, "--system", "s", "hi") == [plain | reply]


@pytest.mark.parametrize(
    "flag", ["--top-k=50", "--top-p=0.5", "--min-p=0.2", "--typical-p=0.5", "--samples=2"]
)
def test_a_sampling_flag_turns_sampling_on_at_temperature_1(tokens, flag):
    assert tokens(flag) == tokens(flag, "--temperature", 1) != tokens()
    assert tokens("--temperature", 0, flag) == tokens()
    assert (tokens(flag) == tokens("--temperature", 1)) == (flag == "--samples=2")


@pytest.mark.parametrize(
    "flag",
    [
        "--repetition-penalty=100",
        "--frequency-penalty=100",
        "--presence-penalty=100",
        "--no-repeat-ngram=1",
    ],
)
def test_a_penalty_applies_and_stays_greedy(tokens, flag):
    assert len(set(tokens("--max-tokens", 60))) < 60
    penalised = tokens(flag, "--max-tokens", 60)
    assert len(set(penalised)) == 60
    assert tokens(flag, "--max-tokens", 60, "--seed", 8) == penalised


def test_each_prompt_gets_and_reports_a_seed_of_its_own(cli, results, llama):
    args = (*["a"] * 16, "--temperature", 1)
    run = cli("generate", "-m", llama, "--jsonl", *SHORT, *args)
    first = json_lines(succeeded(run))
    assert len({r["seed"] for r in first}) == len({r["text"] for r in first}) == 16
    seeds = ",".join(str(result["seed"]) for result in first)
    assert f"seed:      {seeds}\n" in run.stderr
    assert results(llama, *args, "--seed", seeds) == first
    [alone] = results(llama, "a", "--temperature", 1, "--seed", first[9]["seed"])
    assert alone["tokens"] == first[9]["tokens"]
    assert len({result["text"] for result in results(llama, *args, "--seed", 1)}) == 1
    assert_one_line(cli("generate", "-m", llama, *args, "--seed", "1,2"), 2, "2 seeds for 16")


def test_defaults_come_from_the_generation_config(cli, llama, tokens):
    greedy = tokens()
    sampled = tokens("--temperature", 0.5, "--top-k", 9)
    narrower = tokens("--temperature", 0.5, "--top-k", 3)
    config = {"do_sample": True, "temperature": 0.5, "top_k": 9, "max_new_tokens": 5}
    write_json(llama / "generation_config.json", config)
    assert tokens() == sampled != narrower
    assert tokens("--top-k", 3) == narrower
    assert tokens("--temperature", 0) == greedy
    bare = cli("generate", "-m", llama, "hello", "--seed", 7, "--jsonl")
    assert json_lines(succeeded(bare))[0]["tokens"] == sampled[:5]


def test_eos_and_min_tokens(cli, results, llama, tokens):
    greedy = tokens()
    eos = greedy[3]
    expected = greedy[: greedy.index(eos) + 1]
    [result] = results(llama, "hello", "--eos", f"{IM_END},{eos}")
    assert (result["tokens"], result["finish"]) == (expected, "eos")
    assert eos not in tokens("--eos", eos, "--min-tokens", 20)[:20]

    write_json(llama / "generation_config.json", {"eos_token_id": [IM_END, eos]})
    bare = cli("generate", "-m", llama, "hello", "--jsonl")
    assert json_lines(succeeded(bare))[0]["tokens"] == expected
    assert tokens() == greedy


def test_stop_strings(cli, results, tmp_path):
    t5 = write_t5(tmp_path)
    args = ("a b", "--samples", 2, "--seed", 1)
    whole, other = results(t5, *args)
    stop = whole["text"][8:14]
    text = whole["text"].split(stop)[0]
    args += ("--stop", "never", "--stop", stop)
    stopped, unharmed = results(t5, *args)
    assert (stopped["text"], stopped["finish"], unharmed) == (text, "stop", other)
    count = len(stopped["tokens"])
    assert count < 24
    assert stopped["tokens"] == whole["tokens"][:count]
    assert succeeded(cli("generate", "-m", t5, *SHORT, *args)) == f"{text}\n{other['text']}\n"


def test_timings_go_to_standard_error(cli, llama):
    loud, quiet = (cli("generate", "-m", llama, *SHORT, "hi", *more) for more in [(), ("-q",)])
    assert succeeded(loud) == succeeded(quiet)
    assert "24 tokens in" in loud.stderr
    assert quiet.stderr == ""


def test_the_context(cli, results, llama):
    assert_one_line(cli("generate", "-m", llama, "a" * CONTEXT), 1, str(CONTEXT))
    assert_one_line(cli("generate", "-m", llama, "a" * 20, "--context", 16), 1, "16")
    [result] = results(llama, "a" * 10, "--context", 16)
    assert result["finish"] == "length"
    assert len(result["tokens"]) < 8


@pytest.mark.parametrize(("bad", "word"), [("a" * CONTEXT, "context"), ("\udcff", "UTF-8")])
def test_the_others_go_on_when_a_prompt_fails(cli, results, llama, bad, word):
    args = ("--samples", 2, "--seed", 1)
    good = results(llama, "a", "b", "c", *args)
    run = cli("generate", "-m", llama, *SHORT, "a", bad, "c", *args, "--jsonl", "-q")
    assert (run.returncode, run.stderr.count("\n")) == (1, 1)
    assert run.stderr.startswith("logitkit: prompt 1: ")
    mixed = json_lines(run.stdout)
    assert mixed[:2] + mixed[4:] == good[:2] + good[4:]
    for result in mixed[2:4]:
        assert (result["prompt"], result["finish"], result["tokens"]) == (1, "error", [])
        assert word in result["error"]
    plain = cli("generate", "-m", llama, *SHORT, "a", bad, "c", *args)
    assert plain.stdout == "".join(result["text"] + "\n" for result in mixed)


def test_bad_input(cli, llama):
    assert_one_line(cli("generate", "-m", llama, "\udcff"), 1, "UTF-8")
    assert_one_line(cli("generate", "-m", llama, "--ids", f"{BOS},9999"), 1, "9999")
    assert_one_line(cli("generate", "-m", llama, "a", "--device", "abacus"), 1, "abacus")
    assert_one_line(cli("generate", "-m", llama, "a", "--isa", "abacus"), 1, "abacus")


def test_bad_models(cli, llama):
    weights, config = llama / "model.safetensors", llama / "config.json"
    os.truncate(weights, weights.stat().st_size - 1)
    assert_one_line(cli("generate", "-m", llama, "a"), 1, "model.safetensors")
    weights.unlink()
    assert_one_line(cli("generate", "-m", llama, "a"), 1, "model.safetensors")
    write_llama(llama)
    write_json(config, json.loads(config.read_text()) | {"model_type": "mamba"})
    assert_one_line(cli("generate", "-m", llama, "a"), 1, "mamba", "llama")


def test_text_streams_and_ctrl_c_prints_what_there_is(start_long_run, results, llama):
    starts = [result["text"][:10] for result in results(llama, "a", "b")]
    process = start_long_run("a", "b")
    first = b"".join(process.stdout.read(1) for _ in range(100))
    process.send_signal(signal.SIGINT)
    rest, errors = process.communicate(timeout=30)
    assert (process.returncode, errors) == (1, b"logitkit: interrupted\n")
    output = (first + rest).decode()
    assert output.startswith(starts[0])
    assert "\n" + starts[1] in output
    assert output.endswith("\n")


def test_ctrl_c_leaves_whole_json(start_long_run):
    process = start_long_run("--jsonl", "\udcff", "b")
    first = process.stdout.readline()
    process.send_signal(signal.SIGINT)
    rest, _ = process.communicate(timeout=30)
    finishes = [result["finish"] for result in json_lines((first + rest).decode())]
    assert (process.returncode, finishes) == (1, ["error", "cancelled"])


def test_a_closed_pipe_ends_the_run_quietly(start_long_run):
    process = start_long_run("a")
    process.stdout.read(1)
    process.stdout.close()
    assert (process.wait(timeout=30), process.stderr.read()) == (1, b"")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_a_full_disk_ends_the_run(start_long_run):
    with Path("/dev/full").open("wb") as full:
        process = start_long_run("a", stdout=full)
    assert process.wait(timeout=30) == 1
    assert process.stderr.read() == b"logitkit: cannot write the output: No space left on device\n"
