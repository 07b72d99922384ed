"""Prompts and options, as the library's JSON requests."""

import datetime
import json
import operator
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias, TypedDict

from . import _core
from ._options import EarlyStopping, Schema, as_list, schema_text

Messages: TypeAlias = Sequence[Mapping[str, Any]]  # as OpenAI's API writes them
# A mapping has a "prompt", "messages" or "ids", and options of its own.
Prompt: TypeAlias = str | Messages | Sequence[int] | Mapping[str, Any]
Date: TypeAlias = str | datetime.date

FORM = ("chat", "system", "date")
TOOLS = ("tools", "tool_choice", "parallel_tool_calls", "chat_template_kwargs")
GUARDS = ("choices", "regex", "grammar", "json_schema")  # a prompt's own replaces all of the call's


class Pydantic(Protocol):
    @classmethod
    def model_json_schema(cls) -> dict[str, Any]: ...
    @classmethod
    def model_validate_json(cls, json_data: str) -> Any: ...


class Options(TypedDict, total=False):
    """The command line's options, with its defaults. None is the same as leaving one out."""

    chat: bool
    system: str | None
    date: Date | None
    tools: Sequence[Mapping[str, Any]] | None
    tool_choice: str | Mapping[str, Any] | None
    parallel_tool_calls: bool | None
    chat_template_kwargs: Mapping[str, Any] | None
    max_tokens: int | None
    min_tokens: int | None
    eos: int | Sequence[int] | None
    stop: str | Sequence[str] | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    typical_p: float | None
    samples: int | None
    seed: int | Sequence[int] | None
    beams: int | None
    n_best: int | None
    length_penalty: float | None
    early_stopping: EarlyStopping | None
    diversity_rate: float | None
    allow_ids: Sequence[int] | None
    ban_ids: Sequence[int] | None
    ban_text: str | Sequence[str] | None
    choices: Sequence[str] | None
    regex: str | None
    grammar: str | None
    json_schema: Schema | type[Pydantic] | None
    json_spaces: int | None
    json_depth: int | None
    json_keys: Literal["declared", "any"] | None
    think_tokens: int | None
    think_end: str | None
    guard_after: str | None
    repetition_penalty: float | None
    frequency_penalty: float | None
    presence_penalty: float | None
    penalty_window: int | None
    no_repeat_ngram: int | None
    logit_bias: Mapping[int, float] | Mapping[str, float] | None
    top_logprobs: int | None
    window: int | None
    draft: Literal["auto", "none"] | None
    ignore_settings: str | Sequence[str] | None


def _plain(value: Any) -> Any:
    if isinstance(value, datetime.date):
        return value.isoformat()[:10]
    if isinstance(value, type) and hasattr(value, "model_json_schema"):
        return value.model_json_schema()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range) or hasattr(value, "tolist"):
        return list(value) if isinstance(value, range) else value.tolist()
    raise TypeError(f"a prompt or an option holds {value!r:.50}, which JSON cannot")


def to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=_plain)


def _biases(given: Any) -> Any:
    """The ids may be NumPy's, or strings as in OpenAI's API. The library judges anything else."""
    if not isinstance(given, Mapping):
        return given
    return {int(key) if str(key).isdecimal() else key: bias for key, bias in given.items()}


def shared_options(options: Mapping[str, Any]) -> _core.Options:
    """Passes the options to the library, but for those that go with each request."""
    checked = _core.Options()
    for name in sorted(options.keys() - {*FORM, *TOOLS, "seed"}):
        value = as_list(options[name]) if checked.takes_list(name) else options[name]
        if name == "json_schema" and value is not None:
            value = to_json(value) if isinstance(value, type) else schema_text(value)
        if value is not None:
            checked.set(name, _biases(value) if name == "logit_bias" else value)
    checked.check()
    return checked


def _is_messages(prompt: Any) -> bool:
    first = prompt[0] if isinstance(prompt, Sequence) and len(prompt) > 0 else None
    return isinstance(first, Mapping) and "role" in first


def batch_of(prompts: Any) -> list[Any]:
    """One prompt or several, as a list."""
    if isinstance(prompts, bytes | bytearray):
        raise TypeError("the prompt is bytes; expected a str, messages or token ids")
    items = [prompts] if isinstance(prompts, Mapping) else list(as_list(prompts))
    are_ids = items and hasattr(items[0], "__index__") and not hasattr(items[0], "__len__")
    return [items] if are_ids or _is_messages(items) else items


def ids_of(prompt: Any) -> list[int]:
    try:
        if not isinstance(prompt, bytes | bytearray):
            return [operator.index(each) for each in prompt]
    except TypeError:
        pass
    raise TypeError(f"a prompt is {prompt!r:.50}; expected a str, messages or token ids")


def request_of(prompt: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """The prompt with the options that say what form it has."""
    request = {name: options[name] for name in FORM if options.get(name) not in (None, False)}
    if "chat" in request:
        request["chat"] = bool(request["chat"])
    if isinstance(prompt, str):
        request["prompt"] = prompt
    elif isinstance(prompt, Mapping):
        request |= {name: value for name, value in prompt.items() if value is not None}
    else:
        request |= {"messages": prompt} if _is_messages(prompt) else {"ids": ids_of(prompt)}
    if "logit_bias" in request:
        request["logit_bias"] = _biases(request["logit_bias"])
    if "ids" in request:  # so that the library refuses them
        request |= {name: options[name] for name in TOOLS if options.get(name) is not None}
    is_empty = request.keys() == {"ids"} and not isinstance(prompt, Mapping) and not request["ids"]
    return {"prompt": ""} if is_empty else request  # a JSON request may not have empty ids


def options_of(request: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that hold for a request, in a call with `options`."""
    replaced = GUARDS if request.keys() & GUARDS else ()
    return {**options, **dict.fromkeys(replaced), **request}
