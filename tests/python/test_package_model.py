"""logitkit.Model, which must give what the command line gives."""

import datetime
import itertools
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cli_checks import generated
from package_tools import logitkit, torch_on
from tiny_models import write_llama, write_t5

SCHEMA = {"type": "object", "properties": {"a": {"type": "boolean"}}, "required": ["a"]}
FOREVER = {"eos": [], "max_tokens": 200_000}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_llama(tmp_path_factory.mktemp("llama"), context=1 << 18)


@pytest.fixture(scope="module")
def model(folder):
    return logitkit.Model(folder, threads=1)


def as_objects(results, like):
    """As generated() has them. Only a chat has the parts of a reply there."""
    fields = (r._replace(cached=None, passes=None, parsed=None)._asdict() for r in results)
    left_out = {"content", "thoughts", "tool_calls"} - like.keys()
    return [
        {k: v for k, v in each.items() if v is not None and k not in left_out} for each in fields
    ]


def assert_same(results, objects):
    assert len(results) == len(objects) > 0
    for got, want in zip(as_objects(results, objects[0]), objects, strict=True):
        assert got.keys() == want.keys()
        for name, value in want.items():
            if name == "top_logprobs":
                got[name], value = np.ravel(got[name]), np.ravel(value)
            assert got[name] == (value if isinstance(value, str | int) else pytest.approx(value))


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({}, ""),
        ({"top_k": -1, "seed": [5, 6]}, "--top-k=-1 --seed 5,6"),
        ({"presence_penalty": 9, "penalty_window": 1}, "--presence-penalty 9 --penalty-window 1"),
        ({"logit_bias": {97: 2.5}, "top_logprobs": 3}, "--logit-bias 97=2.5 --top-logprobs 3"),
        ({"chat": True, "date": datetime.date(2025, 1, 31)}, "--chat --date 2025-01-31"),
        ({"top_p": 0.9, "seed": 3, "samples": 2}, "--top-p 0.9 --seed 3 --samples 2"),
        (
            {"temperature": 2, "top_k": 9, "min_p": 0.1, "seed": 1},
            "--temperature 2 --top-k 9 --min-p 0.1 --seed 1",
        ),
        (
            {"typical_p": 0.5, "seed": 2**64 - 2, "system": "S"},
            f"--typical-p 0.5 --seed {2**64 - 2} --system S",
        ),
        (
            {"repetition_penalty": 2, "no_repeat_ngram": 2, "chat": True},
            "--repetition-penalty 2 --no-repeat-ngram 2 --chat",
        ),
        (
            {"frequency_penalty": -1, "presence_penalty": 2, "window": 4},
            "--frequency-penalty -1 --presence-penalty 2",
        ),
        (
            {"allow_ids": [97, 98], "eos": 98, "min_tokens": 3},
            "--allow-ids 97,98 --eos 98 --min-tokens 3",
        ),
        (
            {"allow_ids": range(97, 100), "ban_ids": [97], "stop": "bc", "top_k": 9, "seed": 1},
            "--allow-ids 97,98,99 --ban-ids 97 --stop bc --top-k 9 --seed 1",
        ),
        (
            {"n_best": 3, "length_penalty": 0.5, "early_stopping": "never"},
            "--n-best 3 --length-penalty 0.5 --early-stopping never",
        ),
        (
            {"beams": 4, "diversity_rate": -1, "early_stopping": True},
            "--beams 4 --diversity-rate -1 --early-stopping true",
        ),
        ({"choices": ["yes", "no"], "n_best": 2}, "--choice=yes --choice=no --n-best 2"),
        ({"regex": "é[0-9]{3}", "n_best": 2}, "--regex é[0-9]{3} --n-best 2"),
        ({"json_schema": SCHEMA, "json_spaces": 0}, "--json-schema - --json-spaces 0"),
    ],
)
def test_results_are_those_of_the_cli(cli, folder, model, options, flags):
    want = generated(cli, folder, "one", "twö", *flags.split(), input=json.dumps(SCHEMA))
    texts = {}

    def on_text(piece, prompt, rank):
        texts[prompt, rank] = texts.get((prompt, rank), "") + piece

    results = model.generate(["one", "twö"], max_tokens=12, on_text=on_text, **options)
    assert_same(results, want)
    assert texts == {(r.prompt, r.rank): r.text for r in results if r.text}
    if not isinstance(options.get("seed"), list):
        assert "".join(model.stream("one", max_tokens=12, **options)) == want[0]["text"]


def test_the_typed_options_are_those_of_the_library(cli):
    usage = cli("generate", "--help").stdout
    flags = re.findall(
        r"^  --([a-z-]+)", usage[usage.index("Length:") : usage.index("Hardware:")], re.M
    )
    plural = {"choice": "choices", "ignore-setting": "ignore_settings"}
    names = {plural.get(flag, flag.replace("-", "_")) for flag in flags}
    names |= {"window", "draft", "chat", "system", "date", *logitkit._requests.TOOLS}
    assert names == logitkit._requests.Options.__optional_keys__


def test_an_encoder_decoder_model(cli, tmp_path):
    folder = write_t5(tmp_path)
    results = logitkit.Model(folder, quantize="q4_k").generate("a b", beams=2, max_tokens=12)
    assert_same(results, generated(cli, folder, "a b", "--beams=2", "--quantize=q4_k"))


@pytest.mark.oracle
def test_on_cuda(folder, model):
    torch_on("cuda")
    results = logitkit.Model(folder, device="cuda").generate("one", max_tokens=12)
    assert results[0].tokens == model.generate("one", max_tokens=12)[0].tokens


def test_prompts_may_be_ids(model):
    ids, want = model.encode("one"), model.generate("one", max_tokens=4)
    for prompts in ids, [ids], np.array(ids), np.array([ids]), tuple(np.array(ids)):
        assert model.generate(prompts, max_tokens=4) == want
    assert model.generate([]) == []
    for wrong in b"one", [b"one"], [None], [[1.5]]:
        with pytest.raises(TypeError, match="prompt"):
            model.generate(wrong)


def test_a_bad_prompt_fails_alone(model):
    good, bad = model.generate([[1], [9999]], max_tokens=4)
    assert (good.finish, bad.finish) == ("length", "error")
    assert "9999" in bad.error
    with pytest.raises(ValueError, match="token id 9999"):
        model.generate([9999])


@pytest.mark.parametrize(
    ("error", "words", "options"),
    [
        (TypeError, "no option 'topk'", {"topk": 3}),
        (TypeError, "top_k is 'many'", {"top_k": "many"}),
        (ValueError, "top_p is 2", {"top_p": 2}),
        (ValueError, "2 seeds", {"seed": [1, 2]}),
        (ValueError, "seed is -1", {"seed": -1}),
        (ValueError, "date applies to a chat", {"date": "2025-01-31"}),
        (ValueError, "2025-02-30", {"date": "2025-02-30", "chat": True}),
        (ValueError, "max_tokens is 0", {"max_tokens": 0}),
        (ValueError, "top_p does not go with beams", {"top_p": 0.5, "beams": 2}),
        (ValueError, "n_best is 3", {"beams": 2, "n_best": 3}),
        (ValueError, "just one of", {"regex": "a", "choices": ["b"]}),
        (ValueError, "choices is empty", {"choices": []}),
        (ValueError, "stop", {"stop": ""}),
        (ValueError, "no_repeat_ngram does not go", {"choices": ["a"], "no_repeat_ngram": 2}),
        (ValueError, r"\(", {"regex": "(a"}),
        (NotImplementedError, "zoneinfo", {"json_schema": {"format": "zoneinfo"}}),
    ],
)
def test_mistakes_are_named(model, error, words, options):
    with pytest.raises(error, match=words):
        model.generate("a", **options)
    with pytest.raises(error, match=words):
        list(model.stream("a", **options))


def test_a_missing_model_or_device_is_named(folder, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"none\.gguf"):
        logitkit.Model(tmp_path / "none.gguf")
    with pytest.raises(RuntimeError, match="abacus"):
        logitkit.Model(folder, device="abacus")


def test_a_text_that_cannot_be_encoded_fails_alone(model):
    seen = set()
    bad, good = model.generate(
        ["\ud800", "a"], max_tokens=9, on_text=lambda _, at, __: seen.add(at)
    )
    assert (bad.prompt, bad.finish, seen) == (0, "error", {1})
    assert "surrogate" in bad.error
    assert good == model.generate("a", max_tokens=9)[0]._replace(prompt=1)


@pytest.fixture
def uneven(model):
    """Prompts and options with which the first runs for minutes, and the others end at once."""
    options = {"eos": 98, "allow_ids": [97, 98], "frequency_penalty": -99}  # "a" repeats for ever
    first = model.generate([[id] for id in range(50)], max_tokens=1, **options)
    long, short = (next([r.prompt] for r in first if r.tokens == [id]) for id in (97, 98))
    return [long, short, short], FOREVER | options


@pytest.mark.parametrize("kind", [KeyboardInterrupt, ZeroDivisionError])
def test_an_exception_carries_the_finished_results(model, uneven, kind):
    prompts, options = uneven
    pieces = itertools.count()

    def on_text(*_):
        if next(pieces) == 20:
            signal.raise_signal(signal.SIGINT) if kind is KeyboardInterrupt else 1 / 0

    with pytest.raises(kind) as caught:
        model.generate(prompts, on_text=on_text, **options)
    (alone,) = model.generate(prompts[1], **options)
    assert caught.value.results == [alone._replace(prompt=1), alone._replace(prompt=2)]


@pytest.mark.parametrize(
    ("prompts", "options"), [("a", {"max_tokens": 1}), (["a", "b"], {"max_tokens": 5, "n_best": 2})]
)
def test_what_finishes_with_the_text_that_raises_is_kept(model, prompts, options):
    with pytest.raises(ZeroDivisionError) as caught:
        model.generate(prompts, allow_ids=[97, 98], on_text=lambda *_: 1 / 0, **options)
    assert caught.value.results == model.generate(prompts, allow_ids=[97, 98], **options)


def test_closing_a_stream_ends_its_thread(model):
    stream = model.stream("a", **FOREVER)
    assert len(list(itertools.islice(stream, 3))) == 3
    stream.close()
    assert threading.active_count() == 1


def test_other_threads_run_meanwhile_and_can_interrupt(model, uneven):
    """The timer's thread needs the GIL to send the signal, long before the call could end."""
    prompts, options = uneven
    for beams in 1, 2:
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        start = time.monotonic()
        with pytest.raises(KeyboardInterrupt) as caught:
            model.generate(prompts, **options if beams == 1 else FOREVER | {"beams": 2})
        assert time.monotonic() - start < 60
        assert [result.prompt for result in caught.value.results] == ([1, 2] if beams == 1 else [])
    assert model.generate("a", max_tokens=2)[0].tokens


def test_the_tenth_turn_of_a_chat_reads_only_its_new_tokens(folder):
    model, messages, known = logitkit.Model(folder, threads=1), [], 0
    for turn in range(10):
        messages.append({"role": "user", "content": f"question {turn}"})
        (result,) = model.generate(messages, regex="[a-z]{8}")
        assert result.cached == known
        known = len(model.encode(messages)) + 8
        messages.append({"role": "assistant", "content": result.text})
    assert [result] == logitkit.Model(folder).generate(messages[:-1], regex="[a-z]{8}")


def test_messages_are_a_chat(model):
    system, user = {"role": "system", "content": "S"}, {"role": "user", "content": "a"}
    want = model.generate(["a", "a"], system="S", max_tokens=9)
    assert model.generate([[system, user]] * 2, max_tokens=9) == want
    assert model.generate([[user], "a"], system="S", max_tokens=9) == want
    _, plain = model.generate([[user], "a"], max_tokens=9)
    assert plain._replace(prompt=0) == model.generate("a", max_tokens=9)[0]
    with pytest.raises(ValueError, match="twice"):
        model.generate([system, user], system="T")


def test_the_cache_has_a_budget(folder, model):
    for size in "128K", 128 << 10:
        small = logitkit.Model(folder, threads=1, cache_size=size)
        good, bad = small.generate(["a", "a" * 2000], max_tokens=4)
        assert [good] == model.generate("a", max_tokens=4)
        assert "cache" in bad.error
    with pytest.raises(ValueError, match="cache_size"):
        logitkit.Model(folder, cache_size=-1)


def test_calls_that_overlap_give_what_they_give_alone(model):
    """They come from other threads, from a callback, and beside a stream that never ends."""
    kinds = [
        {"samples": 3, "seed": 1},
        {"beams": 3},
        {"regex": "[a-z]{9}"},
        {"choices": ["a", "b"]},
    ]

    def call(at, **more):
        return model.generate(f"text {at}", max_tokens=30, **kinds[at % 4], **more)

    want, inner = [call(at) for at in range(24)], []
    next(stream := model.stream("a", **FOREVER))
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(call, range(24))) == want
    assert call(2, on_text=lambda *_: inner.append(call(1))) == want[2]
    assert inner == [want[1]] * 9
    stream.close()


def test_a_model_in_python_is_not_stepped_unless_all_its_prompts_start():
    """Its rows would be mistaken for each other. This one has no step() to call."""
    options = {"seeds": [0, 0], "streams": [0, 0], "max_tokens": 2, "beams": 1}
    options |= dict.fromkeys(("normalized", "greedy_first", "has_ends"), False)
    with pytest.raises(ValueError, match="prompt 0: token id 99"):
        logitkit._core.generate(object(), None, -1, 10, [[99], [1]], [], options)


def test_the_module_starts_the_cli(cli):
    version = subprocess.check_output([sys.executable, "-m", "logitkit", "--version"], text=True)
    assert version == cli("--version").stdout
    assert logitkit.__version__ in version
