"""What a model gives back."""

import json
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: str  # a JSON object that fits the tool's schema
    whole: bool  # if not, the arguments were cut short and do not parse


class Result(NamedTuple):
    """The fields of the command line's --jsonl."""

    prompt: int
    rank: int  # among that prompt's results
    text: str
    tokens: list[int]
    logprobs: list[float]
    score: float
    total: float
    finish: Literal["eos", "length", "stop", "error"]
    seed: int
    probability: float | None
    error: str | None
    forced: bool = False  # the guard had to close it, so its content may be cut or invented
    date: str | None = None  # that of its chat, if one was given or the chat holds today's
    content: str = ""  # the text without a chat's thoughts and tool calls
    thoughts: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    top_logprobs: list[list[tuple[int, float]]] | None = None  # for each token, best first
    parsed: Any = None  # under json_schema: the value, or an instance of that Pydantic class
    cached: int = 0  # tokens of its prompt that were not read again
    passes: int = 0  # forward passes that gave it tokens

    def __eq__(self, other: object) -> bool:
        """`cached` and `passes` tell how a result was reached, and are no part of it."""
        return isinstance(other, tuple) and self[:-2] == other[:-2]

    def __ne__(self, other: object) -> bool:
        return not self == other

    @property
    def message(self) -> dict[str, Any]:
        """The assistant's message, to append to the conversation."""
        calls = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for id, name, arguments, _ in self.tool_calls
        ]
        more = {"reasoning_content": self.thoughts, "tool_calls": calls}
        return {"role": "assistant", "content": self.content} | {k: v for k, v in more.items() if v}


def failure(prompt: int, error: Exception) -> Result:
    return Result(prompt, 0, "", [], [], 0.0, 0.0, "error", 0, None, str(error))


def result_of(fields: dict[str, Any], options: Mapping[str, Any]) -> Result:
    """Parses the content, if it is a whole value of the options' schema and nothing else."""
    fields["tool_calls"] = tuple(map(ToolCall._make, fields["tool_calls"]))
    result = Result(**fields)
    schema = options.get("json_schema")
    thinks = any(options.get(name) is not None for name in ("think_tokens", "think_end"))
    has_more = options.get("guard_after") is not None or (thinks and result.content == result.text)
    if schema is None or has_more or result.tool_calls or result.error or result.forced:
        return result
    try:
        parse = getattr(schema, "model_validate_json", json.loads)
        return result._replace(parsed=parse(result.content))
    except ValueError as error:  # from a validator, which the schema does not express
        return result._replace(error=str(error))
