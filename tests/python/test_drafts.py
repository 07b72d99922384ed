"""Drafts on the command line and in Python: fewer passes, and the same results."""

import json
import re

import pytest
from cli_checks import assert_one_line, json_lines, succeeded
from test_cli_guards import write_gguf
from tiny_models import write_llama, write_t5

TEXT = "the quick brown fox jumps over the lazy dog"  # no model could guess it from the prompt


def open_model(*args, **kwargs):
    return pytest.importorskip("package_tools").logitkit.Model(*args, **kwargs)


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return write_llama(tmp_path_factory.mktemp("llama"))


def run(cli, model, *flags, **more):
    """The one result, its passes and the summary."""
    done = cli("generate", "-m", model, "--jsonl", *flags, **more)
    assert done.returncode == 0, done.stderr
    [result] = json_lines(done.stdout, without=())
    return result, result.pop("passes"), done.stderr


@pytest.mark.parametrize("sampling", [[], ["--temperature=0.7", "--seed=1"]])
@pytest.mark.parametrize("text", [["--regex", TEXT], ["--allow-ids=97,98", "--max-tokens=99"]])
def test_drafts_save_passes_and_change_no_result(cli, llama, text, sampling):
    want, plain_passes, plain_summary = run(cli, llama, "a", *text, *sampling, "--draft=none")
    got, passes, summary = run(cli, llama, "a", *text, *sampling)
    assert got == want
    assert passes < plain_passes == len(want["tokens"])
    fed, accepted = map(int, re.search(r"drafts: +(\d+) fed, (\d+) accepted", summary).groups())
    assert fed >= accepted == plain_passes - passes
    assert "drafts:" not in plain_summary


def test_a_request_has_its_own_draft_option(cli, llama):
    lines = [{"prompt": "a", "regex": TEXT} | own for own in ({}, {"draft": "auto"})]
    flags = ("generate", "-m", llama, "-q", "--requests=-", "--draft=none")
    text = succeeded(cli(*flags, input="\n".join(map(json.dumps, lines))))
    plain, drafted = json_lines(text, without=())
    assert drafted["passes"] < plain["passes"] == len(plain["tokens"])
    named = json.dumps({"prompt": "a", "draft": str(llama)})
    [refused] = json_lines(cli(*flags, input=named).stdout)
    assert refused["error"].endswith("expected auto|none")


def test_python_counts_passes(llama):
    model = open_model(llama, threads=1)
    (plain,), (drafted,) = (model.generate("a", regex=TEXT, draft=d) for d in ("none", "auto"))
    assert drafted == plain
    assert drafted.passes < plain.passes == len(plain.tokens)


@pytest.mark.parametrize("write", [write_llama, write_t5])
def test_a_draft_model_changes_no_result(cli, tmp_path, write):
    """A model that drafts for itself is always right, also where sampling repeats nothing."""
    folder = write(tmp_path)
    flags = ("a", "--temperature=9", "--seed=1", "--eos=none", "--max-tokens=20")
    want, plain_passes, _ = run(cli, folder, *flags, "--draft", folder, "--draft=none")
    got, passes, _ = run(cli, folder, *flags, "--draft=none", "--draft", folder)
    assert got == want
    assert passes < run(cli, folder, *flags)[1] <= plain_passes == 20
    model = open_model(folder, threads=1, draft=folder)
    (result,) = model.generate("a", temperature=9, seed=1, eos=[], max_tokens=20)
    assert result.tokens == want["tokens"]
    assert result.passes < 20


def test_a_draft_model_that_does_not_fit_is_refused(cli, llama, tmp_path):
    (tmp_path / "gguf").mkdir()
    other = write_gguf(tmp_path / "gguf", write_llama, "sentence")
    for draft, words in [(other, "draft model's tokenizer"), (tmp_path / "lost", "lost")]:
        assert_one_line(cli("generate", "-m", llama, "a", "--draft", draft), 1, "draft", words)
        with pytest.raises((ValueError, OSError), match=words):
            open_model(llama, draft=draft)
    with pytest.raises(ValueError, match="expected a model"):
        open_model(llama, draft="none")


def test_a_stop_string_ends_a_text_among_its_drafts(llama):
    model = open_model(llama, threads=1, draft=llama)
    options = {"allow_ids": [97, 98, 99], "temperature": 9, "repetition_penalty": 1.3}
    saved = 0
    for seed in range(20):
        (plain,), (drafted,) = (
            model.generate("a", stop=["abc", "cca"], seed=seed, draft=draft, **options)
            for draft in ("none", "auto")
        )
        assert (drafted, drafted.finish) == (plain, "stop")
        saved += plain.passes - drafted.passes
    assert saved
