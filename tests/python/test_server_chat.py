"""Tool calls and thoughts through OpenAI's client: on scripted models, and on a real one."""

import json
import re
from contextlib import contextmanager
from typing import Literal

import openai
import pydantic
import pytest
from chat_models import TOOLS, write_chat_model
from conftest import ROOT
from server_tools import HELLO, Server

THOUGHT = ("<think>", "\nHm, é", ".\n", "</think>", "\n\n")
CALL = ("<tool_call>", " \n", '{"name": "wea', 'ther", "arguments": {"ci', 'ty": "Os', 'lo"}}\n')
CALL += ("</tool_call>",)


@contextmanager
def chat_with(model, *args):
    with (
        Server(model, *args) as server,
        openai.OpenAI(base_url=server.url, api_key="none", max_retries=0) as client,
    ):
        yield client.chat.completions


def parts(choice):
    message = choice.message
    calls = [
        (c.id, c.type, c.function.name, c.function.arguments) for c in message.tool_calls or []
    ]
    thoughts = getattr(message, "reasoning_content", None)
    return thoughts, message.content or None, calls, choice.finish_reason


def ask_both_ways(chat, **request):
    """The parts of each choice, which the client must also put together from a stream."""
    whole = chat.create(model="any", **request)
    with chat.stream(model="any", **request) as stream:
        list(stream)
        pieces = stream.current_completion_snapshot
    assert [*map(parts, pieces.choices)] == [*map(parts, whole.choices)]
    return [*map(parts, whole.choices)]


def test_thoughts_content_and_calls_come_apart(tmp_path):
    with chat_with(write_chat_model(tmp_path, "tagged", (*THOUGHT, "Wait.", *CALL))) as chat:
        ((thoughts, content, calls, finish),) = ask_both_ways(chat, messages=HELLO, tools=TOOLS)
        assert (thoughts, content, finish) == ("Hm, é.", "Wait.", "tool_calls")
        assert [call[1:] for call in calls] == [("function", "weather", '{"city": "Oslo"}')]
        ((_, _, calls, finish),) = ask_both_ways(
            chat, messages=HELLO, tools=TOOLS, tool_choice="none"
        )
        assert (calls, finish) == ([], "stop")


def test_a_limit_that_rules_out_a_call_shows(tmp_path):
    with chat_with(write_chat_model(tmp_path, "tagged", CALL)) as chat:
        whole = chat.create(model="any", messages=HELLO, tools=TOOLS).choices[0]
        assert whole.message.content is None
        cut = chat.create(model="any", messages=HELLO, tools=TOOLS, max_tokens=6).choices[0]
        assert (cut.finish_reason, cut.forced, cut.message.tool_calls) == ("length", True, None)


def test_parallel_calls_stream_by_their_index(tmp_path):
    words = ("<tool_call>", "</tool_call>", '{"name": "now", "arguments": {}}')
    with chat_with(write_chat_model(tmp_path, "tagged", words=words)) as chat:
        request = {"messages": HELLO, "tools": TOOLS, "tool_choice": "required", "seed": 1}
        choices = ask_both_ways(chat, **request, n=32, temperature=1, max_tokens=200)
        assert max(len(calls) for _, _, calls, _ in choices) > 1
        choices = ask_both_ways(chat, **request, n=8, max_tokens=200, parallel_tool_calls=False)
        assert {len(calls) for _, _, calls, _ in choices} == {1}


def test_the_templates_variables_can_be_given_once(tmp_path):
    model = write_chat_model(tmp_path, "tagged", ("Hm", "</think>", "Yes"))
    with Server(model, "--chat-template-kwargs", '{"opening": "<think>"}') as server:
        message = server.complete(messages=HELLO)["choices"][0]["message"]
        assert (message["reasoning_content"], message["content"]) == ("Hm", "Yes")
        own = server.complete(messages=HELLO, chat_template_kwargs={"opening": ""})
        assert "reasoning_content" not in own["choices"][0]["message"]
        assert server.complete(prompt="a")["usage"]["prompt_tokens"] == 2


@pytest.mark.oracle
def test_a_real_model_chats_parses_and_uses_a_tool():
    class Person(pydantic.BaseModel):
        name: str
        age: int

    class GetWeather(pydantic.BaseModel):
        """Get the weather in a city"""

        city: Literal["Paris", "Oslo", "Rome"]

    def user(text):
        return [{"role": "user", "content": text}]

    with chat_with("HuggingFaceTB/SmolLM2-360M-Instruct", "--quantize=q4_k") as chat:
        ((_, content, _, finish),) = ask_both_ways(chat, messages=user("Name France's capital."))
        assert "Paris" in content
        assert finish == "stop"

        asked = user("Ada is 36 years old. Give her name and age as JSON.")
        person = chat.parse(model="any", messages=asked, response_format=Person)
        assert person.choices[0].message.parsed == Person(name="Ada", age=36)

        messages = user("What is the weather in Oslo?")
        tools = [openai.pydantic_function_tool(GetWeather, name="get_weather")]
        message = chat.parse(model="any", messages=messages, tools=tools).choices[0].message
        (call,) = message.tool_calls
        assert call.function.parsed_arguments == GetWeather(city="Oslo")
        result = json.dumps({"weather": "sunny", "degrees": 17})
        messages += [message, {"role": "tool", "tool_call_id": call.id, "content": result}]
        answer = chat.create(model="any", messages=messages, tools=tools, max_tokens=60)
        assert "17" in answer.choices[0].message.content
        assert answer.usage.prompt_tokens_details.cached_tokens > 50


@pytest.mark.oracle
def test_the_manuals_example_runs():
    (code,) = re.findall("```python\n(.*?)```", (ROOT / "docs/server.md").read_text(), re.DOTALL)
    with Server("HuggingFaceTB/SmolLM2-135M-Instruct") as server:
        exec(code.replace("8080", str(server.port)), names := {})
        names["client"].close()
    assert len({choice.message.content for choice in names["reply"].choices}) == 3
