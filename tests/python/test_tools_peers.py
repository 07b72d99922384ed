"""Tool calls and thoughts with the real templates and vocabularies of llama.cpp's source."""

import json
import re

import jsonschema
import llama_tools
import numpy as np
import pytest
import tiny_gguf
from chat_models import CITY, TOOLS, write_chat_model
from cli_checks import json_lines
from test_cli_tools import LOOP, THOUGHT, calls, parts, prompt_of
from tiny_models import WIDTH, write_llama

pytestmark = pytest.mark.oracle

TAGGED = r'<tool_call>\s*\{\s*"name"\s*:\s*"weather"\s*,\s*"arguments".*</tool_call>\s*'
LLAMA = r'\{\s*"name"\s*:\s*"weather"\s*,\s*"parameters".*\}'
PLAIN = LLAMA.replace("parameters", "arguments")
FORMS = {
    "Qwen-Qwen2.5-7B-Instruct": TAGGED,
    "Qwen-Qwen3-0.6B": TAGGED,
    "Qwen-QwQ-32B": TAGGED,
    "NousResearch-Hermes-2-Pro-Llama-3-8B-tool_use": TAGGED,
    "NousResearch-Hermes-3-Llama-3.1-8B-tool_use": TAGGED,
    "ibm-granite-granite-4.0": TAGGED,
    "meta-llama-Llama-3.1-8B-Instruct": LLAMA,
    "meta-llama-Llama-3.2-3B-Instruct": LLAMA,
    "meta-llama-Llama-3.3-70B-Instruct": LLAMA,
    "Qwen3-Coder": PLAIN,
    "google-gemma-2-2b-it": PLAIN,
    "microsoft-Phi-3.5-mini-instruct": PLAIN,
    "mistralai-Mistral-Nemo-Instruct-2407": PLAIN,
}
REQUEST = {"messages": LOOP[1:], "tools": TOOLS[:1], "tool_choice": "required", "seed": 1}


def template(name):
    return (llama_tools.source() / f"models/templates/{name}.jinja").read_text()


def answer(cli, model, request):
    run = cli("generate", "-m", model, "--threads=1", "--requests=-", input=json.dumps(request))
    assert '"error"' not in run.stdout, run.stderr
    return json_lines(run.stdout)


@pytest.mark.parametrize("name", FORMS)
def test_a_template_gets_its_own_form_and_shows_all(cli, tmp_path, name):
    model = write_chat_model(tmp_path, template(name))
    prompt = prompt_of(cli, model, LOOP[1:], "--tools", json.dumps(TOOLS[:1]))
    assert all(word in prompt for word in ("Rain", "maxLength", "Oslo", "wet"))
    assert ("You can call these functions" in prompt) == (FORMS[name] == PLAIN)
    [result] = answer(cli, model, REQUEST | {"parallel_tool_calls": False})
    assert re.fullmatch(FORMS[name], result["text"], re.DOTALL)
    assert [called for called, _ in calls(result)] == ["weather"]


@pytest.mark.parametrize(
    ("name", "variables", "script"),
    [
        ("Qwen-Qwen3-0.6B", {}, THOUGHT),
        ("Qwen-Qwen3-0.6B", {"enable_thinking": False}, ()),
        ("Qwen3.5-4B", {}, THOUGHT[1:]),
        ("deepseek-ai-DeepSeek-R1-Distill-Llama-8B", {}, THOUGHT[1:]),
    ],
)
def test_a_schema_holds_after_the_thoughts(cli, tmp_path, name, variables, script):
    model = write_chat_model(tmp_path, template(name), (*script, "42"))
    request = {"prompt": "Hi", "chat_template_kwargs": variables, "json_schema": {"const": 42}}
    [result] = answer(cli, model, request)
    assert parts(result) == ("Hm, é." if script else "", "42", [])


@pytest.mark.parametrize(
    ("vocabulary", "name"),
    [
        ("qwen2", "Qwen-Qwen3-0.6B"),
        ("qwen2", "Qwen-Qwen2.5-7B-Instruct"),
        ("llama-bpe", "meta-llama-Llama-3.2-3B-Instruct"),
        ("llama-spm", "mistralai-Mistral-Nemo-Instruct-2407"),
    ],
)
def test_a_random_model_with_a_real_vocabulary_calls_validly(cli, tmp_path, vocabulary, name):
    from transformers.integrations.gguf import read_gguf_metadata

    lists = [f"tokenizer.ggml.{key}" for key in ("tokens", "merges", "token_type", "scores")]
    source = llama_tools.source() / f"models/ggml-vocab-{vocabulary}.gguf"
    given, _ = read_gguf_metadata(str(source), tuple(lists))
    metadata, tensors = tiny_gguf.from_folder(write_llama(tmp_path, context=2048))
    metadata |= {key: value for key, value in given.items() if key.startswith("tokenizer.ggml.")}
    metadata |= {"tokenizer.chat_template": template(name), "llama.vocab_size": None}
    weights = np.random.default_rng(1).normal(0, WIDTH**-0.5, (len(given[lists[0]]), WIDTH))
    tensors |= {"token_embd.weight": weights, "output.weight": weights[::-1]}
    (model := tmp_path / "model.gguf").write_bytes(tiny_gguf.gguf_bytes(metadata, tensors))

    results = answer(cli, model, REQUEST | {"samples": 6, "parallel_tool_calls": False})
    whole = [result for result in results if not result["forced"]]
    assert whole
    for result in whole:
        assert re.fullmatch(FORMS[name], result["text"], re.DOTALL)
        jsonschema.validate(calls(result)[0][1], CITY)
