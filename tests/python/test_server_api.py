"""OpenAI's API on a tiny model. Texts are the command line's, and shapes the client's."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import openai
import pydantic
import pytest
from cli_checks import generated, json_lines, succeeded
from conftest import BUILD
from openai.types import Completion
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from server_tools import HELLO, Server, assert_error, path_for
from tiny_models import BOS, CONTEXT, IM_END, write_json, write_llama, write_t5

ASCII = list(range(32, 127))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_llama(tmp_path_factory.mktemp("server") / "tiny")


@pytest.fixture(scope="module")
def server(model):
    with Server(model) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    with openai.OpenAI(base_url=server.url, api_key="none", max_retries=0) as made:
        yield made


def text_of(choice):
    return choice["text"] if "text" in choice else choice["message"]["content"]


def joined(events):
    """Each choice's text, by its index."""
    texts = {}
    for choice in (choice for event in events for choice in event["choices"]):
        piece = choice["text"] if "text" in choice else choice["delta"].get("content")
        texts[choice["index"]] = texts.get(choice["index"], "") + (piece or "")
    return [texts[index] for index in range(len(texts))]


def seeded_request(seed):
    draw = random.Random(seed)
    text = draw.choice(["", "A shared start. " * 8]) + f"Text {draw.randrange(300)}"
    body = draw.choice([{"prompt": text}, {"messages": [{"role": "user", "content": text}]}])
    options = [
        {"temperature": 0},
        {"temperature": 0.8, "top_p": 0.9},
        {"temperature": 1.5, "top_k": 20, "frequency_penalty": 0.5, "stop": ["e"]},
        {"temperature": 1, "samples": 3, "logit_bias": {"97": 3}},
        {"temperature": 1, "regex": f"[a-z]{{{draw.randrange(1, 9)}}}"},
        {"temperature": 1, "json_schema": {"type": "array", "items": {"type": "boolean"}}},
        {"beams": 3, "n_best": 2},
        {"choices": ["yes", "no", "maybe"], "n_best": 3},
    ]
    return body | draw.choice(options) | {"seed": seed, "max_tokens": draw.randrange(10, 30)}


def test_a_thousand_seeded_requests_from_64_clients_give_the_command_lines_text(cli, model, server):
    is_slow = b"san_init" in (BUILD / "logitkit").read_bytes()
    bodies = [seeded_request(seed) for seed in range(150 if is_slow else 1000)]
    lines = "".join(json.dumps(body) + "\n" for body in bodies)
    run = cli("generate", "-m", model, "--threads=1", "--draft=none", "--requests=-", input=lines)
    expected = [[] for _ in bodies]
    for result in json_lines(run.stdout):
        assert "error" not in result
        expected[result["prompt"]].append(result["text"])

    def ask(body):
        if body["seed"] % 2:
            return joined(server.events(**body))
        return [text_of(choice) for choice in server.complete(**body)["choices"]]

    with ThreadPoolExecutor(64) as clients:
        assert list(clients.map(ask, bodies)) == expected
    assert len({texts[0] for texts in expected}) > 0.4 * len(bodies)


def test_replies_have_the_clients_types(server):
    chat = {"messages": HELLO, "max_tokens": 5, "logprobs": True, "top_logprobs": 2, "n": 2}
    ChatCompletion.model_validate(server.complete(**chat), strict=True)
    Completion.model_validate(server.complete(prompt="a", logprobs=2), strict=True)
    events = server.events(**chat, stream_options={"include_usage": True})
    *chunks, last = (ChatCompletionChunk.model_validate(each, strict=True) for each in events)
    assert len({chunk.id for chunk in [*chunks, last]}) == 1
    assert all(chunk.usage is None and len(chunk.choices) == 1 for chunk in chunks)
    assert sorted(c.choices[0].index for c in chunks if c.choices[0].finish_reason) == [0, 1]
    assert (last.choices, last.usage.completion_tokens) == ([], 10)


def test_the_client_lists_streams_and_parses(client):
    class Answer(pydantic.BaseModel):
        good: bool
        stars: int = pydantic.Field(ge=1, le=5)

    assert [each.id for each in client.models.list()] == ["tiny"]
    assert client.models.retrieve("tiny").id == "tiny"
    ask = {"model": "any", "messages": HELLO, "seed": 5, "temperature": 1, "max_tokens": 20}
    ask |= {"n": 3, "logprobs": True}
    whole = client.chat.completions.create(**ask)
    with client.chat.completions.stream(**ask | {"extra_body": {"window": 2}}) as stream:
        list(stream)
        pieces = stream.current_completion_snapshot
    for a, b in zip(whole.choices, pieces.choices, strict=True):
        assert (a.message.content, a.logprobs) == (b.message.content, b.logprobs)
    parsed = client.chat.completions.parse(model="any", messages=HELLO, response_format=Answer)
    assert isinstance(parsed.choices[0].message.parsed, Answer)
    with pytest.raises(openai.BadRequestError, match="top_p") as refusal:
        client.chat.completions.create(model="any", messages=HELLO, top_p=2)
    assert refusal.value.param == "top_p"


def test_prompts_come_in_four_forms(cli, model, server):
    expected = [each["text"] for each in generated(cli, model, "ab", "cd")]
    ids = [[BOS, *b"ab"], [BOS, *b"cd"]]
    for prompt, count in ("ab", 1), (["ab", "cd"], 2), (ids[0], 1), (ids, 2):
        reply = server.complete(prompt=prompt, max_tokens=12)
        assert [(c["index"], c["text"]) for c in reply["choices"]] == [*enumerate(expected[:count])]
        assert reply["usage"]["prompt_tokens"] == 3 * count
    samples = generated(cli, model, "ab", "cd", "--samples=2", "--seed=7")
    events = server.events(prompt=["ab", "cd"], max_tokens=12, n=2, seed=7)
    assert joined(events) == [each["text"] for each in samples]


def test_lengths_default_as_openais(server):
    assert server.complete(prompt="a", eos=[])["usage"]["completion_tokens"] == 16
    assert server.complete(messages=HELLO, eos=[])["usage"]["total_tokens"] >= CONTEXT
    assert len(server.complete(prompt="a", regex="a{40}")["choices"][0]["text"]) == 40
    both = server.complete(messages=HELLO, max_tokens=9, max_completion_tokens=3)
    assert both["usage"]["completion_tokens"] == 3


def test_neutral_fields_change_nothing(server):
    neutral = {"n": 1, "best_of": 1, "user": "u", "store": False, "stop": None, "suffix": ""}
    neutral |= {"response_format": {"type": "text"}, "logit_bias": {}, "seed": -1, "echo": False}
    plain = server.complete(prompt="a")["choices"]
    assert server.complete(prompt="a", **neutral)["choices"] == plain
    marked = server.call("/v1/completions", b'\xef\xbb\xbf{"prompt":\r\n"a"}\r\n')
    assert marked[1]["choices"] == plain


def test_seeds_keep_every_bit(cli, model, server):
    for given, seed in (2**64 - 2, 2**64 - 2), (-3, 2**64 - 3):
        (expected,) = generated(cli, model, "a", "--temperature=2", "--seed", seed)
        (choice,) = server.complete(prompt="a", temperature=2, seed=given, max_tokens=12)["choices"]
        assert (choice["text"], choice["seed"]) == (expected["text"], seed)
    (drawn,) = server.complete(prompt="a", temperature=2)["choices"]
    assert server.complete(prompt="a", temperature=2, seed=drawn["seed"])["choices"] == [drawn]


def test_finish_reasons(server):
    def ending(**fields):
        (choice,) = server.complete(prompt="a", **fields)["choices"]
        return choice["finish_reason"], choice["forced"]

    assert ending(max_tokens=3) == ("length", False)
    assert ending(logit_bias={IM_END: 100}) == ("stop", False)
    assert ending(logit_bias={ord("x"): 100}, stop="xx") == ("stop", False)
    assert ending(logit_bias={ord("x"): 100}, regex="x+y", max_tokens=4) == ("length", True)


def test_a_list_of_the_best_goes_with_a_schema(server):
    schema = {"type": "object", "properties": {"a": {"enum": [1, 2, 3]}}, "required": ["a"]}
    wrapper = {
        "type": "json_schema",
        "json_schema": {"name": "x", "schema": schema, "strict": True},
    }
    reply = server.complete(messages=HELLO, response_format=wrapper, beams=8, n=3, json_spaces=0)
    assert sorted(json.loads(text_of(choice))["a"] for choice in reply["choices"]) == [1, 2, 3]
    free = server.complete(messages=HELLO, response_format={"type": "json_object"}, max_tokens=30)
    assert isinstance(json.loads(text_of(free["choices"][0])), dict)
    labels = server.complete(prompt="a", choices=["x", "y"], n_best=2)["choices"]
    assert sum(choice["probability"] for choice in labels) == pytest.approx(1)


def test_a_short_list_leaves_the_next_prompts_indices_alone(server):
    body = {"prompt": ["a", "b"], "beams": 4, "n": 3, "regex": "x|y", "echo": True}
    choices = server.complete(**body)["choices"]
    assert {each["index"]: each["text"][0] for each in choices} == {0: "a", 1: "a", 3: "b", 4: "b"}
    assert {event["choices"][0]["index"] for event in server.events(**body)} == {0, 1, 3, 4}


def test_logprobs_are_the_command_lines(cli, model, server):
    (expected,) = generated(cli, model, "--chat", "Hello")
    reply = server.complete(messages=HELLO, max_tokens=12, logprobs=True, top_logprobs=3)
    entries = reply["choices"][0]["logprobs"]["content"]
    assert [entry["logprob"] for entry in entries] == expected["logprobs"]
    assert [entry["bytes"] for entry in entries] == [[token] for token in expected["tokens"]]
    for entry in entries:
        best, *others = entry.pop("top_logprobs")
        assert best == entry
        assert best["logprob"] >= others[0]["logprob"] >= others[1]["logprob"]
    ended = server.complete(messages=HELLO, logprobs=True, logit_bias={IM_END: 100})
    assert ended["choices"][0]["logprobs"]["content"] == []


def test_echo_scores_the_prompt(cli, model, server):
    (scored,) = json_lines(succeeded(cli("score", "-m", model, "--jsonl", "--threads=1", "aéb")))
    body = {"prompt": "aéb", "echo": True, "logprobs": 2, "allow_ids": ASCII}
    (alone,) = server.complete(**body, max_tokens=0)["choices"]
    lists = alone["logprobs"]
    assert alone["text"] == "aéb"
    assert lists["tokens"] == ["<s>", "a", "bytes:\\xc3", "bytes:\\xa9", "b"]
    assert lists["token_logprobs"] == [None, *scored["logprobs"][-4:]]
    assert lists["text_offset"] == [0, 0, 1, 2, 2]
    for token, logprob, best in [*zip(*[*lists.values()][:3], strict=True)][1:]:
        assert best[token] == logprob
        assert len(best) in (2, 3)

    (more,) = server.complete(**body, max_tokens=3)["choices"]
    assert more["logprobs"]["token_logprobs"][:5] == lists["token_logprobs"]
    assert [more["text"][at] for at in more["logprobs"]["text_offset"][5:]] == [*more["text"][3:]]
    assert joined(server.events(**body, max_tokens=3)) == [more["text"]]
    lone = server.complete(prompt=[[97], [97, 98]], echo=True, logprobs=0, max_tokens=0)["choices"]
    assert [(c["text"], len(c["logprobs"]["tokens"])) for c in lone] == [("a", 1), ("ab", 2)]


def test_usage_counts_cached_tokens(server):
    first, second = (server.complete(prompt="z" * 100 + end, n=2)["usage"] for end in "ab")
    assert first["prompt_tokens_details"]["cached_tokens"] <= 1
    assert (second["prompt_tokens"], second["prompt_tokens_details"]["cached_tokens"]) == (102, 101)


def test_no_character_breaks_an_event(client):
    text = 'a"\\\n\r\0\x85\u2028\u2029🍕'
    stream = client.chat.completions.create(
        model="", messages=HELLO, stream=True, extra_body={"choices": [text]}
    )
    assert "".join(chunk.choices[0].delta.content or "" for chunk in stream) == text


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("body", "word"),
    [
        ({}, "prompt is missing"),
        ({"prompt": 5}, "prompt is 5"),
        ({"prompt": []}, "prompt is a list of 0"),
        ({"prompt": ["a", 5]}, "prompt is 5"),
        ({"prompt": [9999]}, "9999"),
        ({"prompt": ["a"] * 100, "n": 100}, "choices"),
        ({"prompt": "a" * CONTEXT}, "context"),
        ({"prompt": "a", "n": 0}, "n is 0"),
        ({"prompt": "a", "samples": 1000}, "samples is 1000"),
        ({"prompt": "a", "max_tokens": 0}, "max_tokens is 0"),
        ({"prompt": "a", "temperature": "hot"}, "temperature"),
        ({"prompt": "a", "logprobs": 21}, "logprobs is 21"),
        ({"prompt": "a", "best_of": 3}, "best_of"),
        ({"prompt": "a", "suffix": "b"}, "suffix"),
        ({"prompt": "a", "mirostat": 2}, "mirostat"),
        ({"prompt": "a", "beams": 2, "top_k": 3}, "beams"),
        ({"prompt": "a", "regex": "a{9}", "max_tokens": 2}, "needs 9 tokens"),
        ({"prompt": "a", "json_schema": __file__}, "schema"),
        ({"prompt": "a", "grammar": __file__}, "grammar"),
        ({"prompt": "a", "tool_choice": "none"}, "tool_choice applies"),
        ({"prompt": "a", "parallel_tool_calls": False}, "parallel_tool_calls applies"),
        ({"prompt": "a", "chat_template_kwargs": {}}, "chat_template_kwargs applies"),
        ({"messages": []}, "messages"),
        ({"messages": HELLO, "prompt": "a"}, "prompt"),
        ({"messages": HELLO, "echo": True}, "echo"),
        ({"messages": HELLO, "modalities": ["audio"]}, "modalities"),
        ({"messages": HELLO, "response_format": {"type": "xml"}}, "response_format"),
        ({"messages": HELLO, "response_format": {"type": "json_schema"}}, "response_format"),
    ],
)
def test_refusals_name_their_cause(server, body, word, stream):
    assert_error(server.call(path_for(body), body | {"stream": stream}), 400, word)


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[1]", b"null", b'{"prompt":"\xff"}', b'{"n":1,"n":2}', b"[" * 9999]
)
def test_a_body_must_be_a_json_object(server, body):
    assert_error(server.call("/v1/completions", body), 400, "JSON")


def test_the_command_lines_options_are_defaults(cli, model):
    options = ("--temperature=2", "--seed=4", "--max-tokens=12")
    (chat,) = generated(cli, model, *options, "--system=Be brief.", "Hello")
    (plain,) = generated(cli, model, *options, "--seed=5", "Hello")
    with Server(model, *options, "--system=Be brief.") as server:
        assert text_of(server.complete(messages=HELLO)["choices"][0]) == chat["text"]
        assert text_of(server.complete(prompt="Hello", seed=5)["choices"][0]) == plain["text"]


def test_n_is_the_number_of_choices_whatever_the_defaults(tmp_path):
    model = write_llama(tmp_path)
    write_json(model / "generation_config.json", {"do_sample": True, "num_return_sequences": 2})
    for args, usual in ((), 1), (("--samples=3",), 3), (("--n-best=3",), 3):
        with Server(model, *args) as server:
            counts = [len(server.complete(prompt="a", n=n)["choices"]) for n in (None, 1, 2)]
        assert counts == [usual, 1, 2]


def test_an_encoder_decoder_model_completes(cli, tmp_path):
    (expected,) = generated(cli, model := write_t5(tmp_path / "t5"), "a bad deal")
    with Server(model) as server:
        reply = server.complete(prompt="a bad deal", max_tokens=12)
        assert reply["choices"][0]["text"] == expected["text"]
        body = {"prompt": "a", "echo": True, "logprobs": 0}
        assert_error(server.call("/v1/completions", body), 400, "encoder")
