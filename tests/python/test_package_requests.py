"""logitkit.Model's tools, parsed results, options for each prompt, scoring and asyncio."""

import asyncio
import json
import threading

import numpy as np
import pydantic
import pytest
from chat_models import TOOLS, write_chat_model
from cli_checks import json_lines, succeeded, wait_until
from package_tools import logitkit
from tiny_models import write_llama, write_t5

FOREVER = {"eos": [], "max_tokens": 200_000}


class Pet(pydantic.BaseModel):
    tame: bool
    legs: int = pydantic.Field(ge=0, le=8)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_llama(tmp_path_factory.mktemp("llama"), context=1 << 18)


@pytest.fixture(scope="module")
def model(folder):
    return logitkit.Model(folder, threads=1)


def test_a_tool_loop(tmp_path):
    script = ("<think>", "Hm.", "</think>", "Wait.", "<tool_call>")
    script += ('{"name": "weather", "arguments": {"city": "Oslo"}}', "</tool_call>")
    model = logitkit.Model(write_chat_model(tmp_path, "tagged", script), threads=1)
    messages, seen = [{"role": "user", "content": "Rain?"}], []
    (reply,) = model.generate(
        messages,
        tools=TOOLS,
        on_text=lambda piece, *_: seen.append(piece),
        on_thought=lambda piece, *_: seen.append(piece.upper()),
    )
    (call,) = reply.tool_calls
    assert (reply.thoughts, reply.content, "".join(seen)) == ("Hm.", "Wait.", "HM.Wait.")
    assert (call.name, json.loads(call.arguments), call.whole) == (
        "weather",
        {"city": "Oslo"},
        True,
    )
    messages += [reply.message, {"role": "tool", "tool_call_id": call.id, "content": "wet"}]
    prompt = model.decode(model.encode(messages, tools=TOOLS))
    assert prompt.index("Rain?") < prompt.index("Oslo") < prompt.index("wet")
    with pytest.raises(ValueError, match="tools"):
        model.stream(messages, tools=TOOLS)
    with pytest.raises(ValueError, match="tools"):
        model.generate([1, 2], tools=TOOLS)


def test_a_schema_gives_its_value(model):
    for result in model.generate("a", json_schema=Pet, samples=4, seed=1):
        assert result.parsed == Pet.model_validate_json(result.text)
    (plain,) = model.generate("a", json_schema=Pet.model_json_schema())
    assert plain.parsed == json.loads(plain.text)
    (forced,) = model.generate("a", json_schema={"type": "string"}, max_tokens=3, ban_ids=[92])
    assert (forced.forced, forced.parsed) == (True, None)

    class Never(Pet):
        @pydantic.model_validator(mode="after")
        def refuse(self):
            raise ValueError("no such pet")

    (refused,) = model.generate("a", json_schema=Never)
    assert (refused.parsed, "no such pet" in refused.error) == (None, True)


def test_each_prompt_may_have_options(model):
    own = [
        {"prompt": "a", "temperature": 2, "seed": 4},
        {"messages": [{"role": "user", "content": "b"}], "max_tokens": 3},
        {"ids": [5, 6], "json_schema": Pet, "max_tokens": 99},
        {"prompt": "d", "regex": "(a"},
        {"prompt": "e", "beams": 2, "logit_bias": {97: 1}},
    ]
    results = model.generate([*own, "f"], max_tokens=7)
    assert [result.prompt for result in results] == list(range(6))
    assert results[3].finish == "error"
    for at in 0, 1, 2, 4:
        (_, prompt), *options = own[at].items()
        (alone,) = model.generate(prompt, **{"max_tokens": 7} | dict(options))
        assert results[at]._replace(prompt=0) == alone
    assert model.generate(own[0], max_tokens=7) == results[:1]
    assert len(results[5].tokens) == 7


def test_a_prompts_own_guard_is_not_parsed_by_the_calls_schema(model):
    own, shared = model.generate([{"prompt": "a", "regex": "ab"}, "a"], json_schema={"const": 1})
    assert (own.text, own.error, own.parsed, shared.parsed) == ("ab", None, None, 1)


@pytest.mark.parametrize("key", [5, "5", np.int64(5)])
def test_a_bias_names_its_token_alike_in_a_call_and_a_prompt(model, key):
    options = {"logit_bias": {key: 99}, "max_tokens": 1}
    results = model.generate("a", **options) + model.generate({"prompt": "a"} | options)
    assert [result.tokens for result in results] == [[5], [5]]


def test_chat_may_be_any_true_value(model):
    assert model.encode("a", chat=1) == model.encode("a", chat=True)


def test_encode_gives_the_prompt_that_holds_the_schema(tmp_path):
    model = logitkit.Model(write_chat_model(tmp_path, "plain"), threads=1)
    messages = [{"role": "tool", "content": "wet"}]
    assert '{"const": 1}' in model.decode(model.encode(messages, json_schema={"const": 1}))


def test_what_is_given_may_have_any_form_of_a_prompt(tmp_path):
    model = logitkit.Model(write_chat_model(tmp_path, "tagged"), threads=1)
    variables = {"chat_template_kwargs": {"opening": "Well"}}
    ids = model.encode("Hi", **variables)
    expected = model.score(list(b"<|im_end|>"), given=[np.array(ids)])[0]._replace(seed=0)
    for more in ({"given": "Hi", **variables}, {"given": {"prompt": "Hi", **variables}}):
        assert model.score("<|im_end|>", **more)[0]._replace(seed=0) == expected


def test_a_batch_of_many_rounds_is_in_order(model):
    prompts = [[at % 250] for at in range(1500)]
    results = model.generate(prompts, max_tokens=2)
    assert [result.prompt for result in results] == list(range(1500))
    assert [result.tokens for result in results] == [each.tokens for each in results[:250]] * 6


@pytest.mark.parametrize(
    ("write", "options", "flags"),
    [
        (write_llama, {}, ()),
        (write_llama, {"given": "It is"}, ("--given", "It is")),
        (write_llama, {"given": "Hi", "system": "S"}, ("--given", "Hi", "--system", "S")),
        (write_t5, {"given": "a b"}, ("--given", "a b")),
    ],
)
def test_scores_are_those_of_the_cli(cli, tmp_path, write, options, flags):
    folder, texts = write(tmp_path), [" a b", "b a b"]
    want = json_lines(succeeded(cli("score", "-m", folder, "--jsonl", *flags, *texts)))
    got = logitkit.Model(folder, threads=1).score(texts, top_logprobs=2, **options)
    for result, line in zip(got, want, strict=True):
        assert result.tokens == line["tokens"][-line["scored"] :]
        assert result.logprobs == pytest.approx(line["logprobs"][-line["scored"] :])
        assert result.total == pytest.approx(line["score"])
        for logprob, (best, _) in zip(result.logprobs, result.top_logprobs, strict=True):
            assert logprob <= best[1]


def test_a_text_that_cannot_be_scored_fails_alone(model):
    empty, good = model.score(["", "a"], given="b")
    assert (empty.error, len(good.logprobs)) == ("the text is empty", 1)
    with pytest.raises(TypeError, match="temperature"):
        model.score("ab", temperature=1)


def test_decode(model):
    assert model.decode(model.encode("twö\0")) == "twö\0"
    with pytest.raises(ValueError, match="no token 9999"):
        model.decode([9999])


def test_closing_ends_calls_and_refuses_more(folder):
    with logitkit.Model(folder, threads=1) as model:
        next(stream := model.stream("a", **FOREVER))
    with pytest.raises(ValueError, match="closed"):
        list(stream)
    with pytest.raises(ValueError, match="closed"):
        model.generate("a")


def test_tasks_share_a_batch_and_can_be_cancelled(model):
    want = [model.generate(f"text {at}", max_tokens=20) for at in range(40)]

    async def main():
        endless = asyncio.create_task(model.agenerate("a", **FOREVER))
        calls = (model.agenerate(f"text {at}", max_tokens=20) for at in range(40))
        assert await asyncio.gather(*calls) == want
        pieces = [piece async for piece in model.astream("text 0", max_tokens=20)]
        assert "".join(pieces) == want[0][0].text
        assert await model.ascore("abc") == model.score("abc")
        with pytest.raises(ValueError, match="top_p"):
            await model.agenerate("a", top_p=2)
        assert not endless.done()
        endless.cancel()

    asyncio.run(main())
    wait_until(lambda: threading.active_count() == 1)
