"""Conversations, and a small tokenizer with any chat template."""

import copy
import datetime
import json
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from tokenizer_checks import Driver

DATA = Path(__file__).parents[1] / "data"
DATE = "2025-03-07"


def turn(role, content, **more):
    return {"role": role, "content": content, **more}


def tool(name, description, required, **properties):
    schema = {"type": "object", "properties": properties, "required": required}
    function = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", "function": function}


def call(number, name, arguments):
    function = {"name": name, "arguments": arguments}
    return {"id": f"call0000{number}", "type": "function", "function": function}


def result(number, name, content):
    return turn("tool", content, tool_call_id=f"call0000{number}", name=name)


def parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


WEATHER = tool(
    "get_weather",
    'The weather in a city, such as "Zürich" <or> 東京.\nIt\'s quick & free.',
    ["city"],
    city={"type": "string", "description": "Its name"},
    unit={"type": "string", "description": "A scale", "enum": ["°C", "°F"], "default": "°C"},
    days={"type": "integer", "description": "How many", "minimum": 1, "maximum": 2**64 - 1},
)
PLAN = tool(
    "make_plan",
    "Plans a trip.",
    ["stops"],
    stops={"type": "array", "description": "In order", "items": WEATHER["function"]["parameters"]},
    budget={"type": ["number", "null"], "description": "Euros", "multipleOf": 0.01},
    mode={"anyOf": [{"type": "boolean"}, {"const": None}], "description": "", "nullable": True},
    notes={"type": "object", "description": "Any", "additionalProperties": {"type": "string"}},
)
STOPS = {"stops": [{"city": "O'Fallon", "days": 2}], "budget": 1e-7, "mode": True, "notes": {}}

SYSTEM = turn("system", "Be brief.\n\nAnswer in English. ")
ASK, AGAIN = turn("user", " What is 2 + 2?\n"), turn("user", "Et à Zürich ? 😀\t\\n {{ x }}")
ANSWER = turn("assistant", "\nIt is 4. ")
THOUGHT = turn("assistant", "<think>\nAdd them.\n</think>\n\nIt is 4.")
REASONED = turn("assistant", "4", reasoning_content="Add.\n", thinking="Add.", reasoning="Add.")
CALL, RESULT = call(1, "get_weather", {"city": "Zürich"}), result(1, "get_weather", '{"t": 21.0}')
CALLS = [
    turn("assistant", "Let me see.", tool_calls=[CALL, call(2, "make_plan", STOPS)]),
    RESULT,
    result(2, "make_plan", "Done.\n"),
]
AS_TEXT = call(1, "get_weather", '{"city": "Bern"}')
LANGUAGES = {"source_lang_code": "de", "target_lang_code": "en"}

CHATS = {
    "question": {"messages": [ASK]},
    "system": {"messages": [SYSTEM, ASK]},
    "turns": {"messages": [ASK, ANSWER, AGAIN]},
    "system and turns": {"messages": [SYSTEM, ASK, ANSWER, AGAIN, ANSWER, ASK]},
    "finished": {"messages": [SYSTEM, ASK, ANSWER], "prompt": False},
    "empty": {"messages": [turn("system", ""), turn("user", ""), turn("assistant", ""), ASK]},
    "out of order": {"messages": [ANSWER, ASK, AGAIN, SYSTEM, ASK]},
    "developer": {"messages": [turn("developer", "Be brief."), ASK]},
    "parts": {"messages": [turn("system", parts("Be brief.")), turn("user", parts("a ", "b"))]},
    "thoughts": {"messages": [ASK, THOUGHT, AGAIN, THOUGHT], "prompt": False},
    "reasoning": {"messages": [ASK, REASONED, AGAIN], "variables": {"enable_thinking": True}},
    "no thinking": {
        "messages": [SYSTEM, ASK],
        "variables": {"enable_thinking": False, "thinking": False, "reasoning_effort": "low"},
    },
    "documents": {
        "messages": [ASK],
        "variables": {"documents": [{"doc_id": 1, "title": "Sums", "text": "2 + 2 = 4"}]},
    },
    "functions": {"messages": [ASK], "variables": {"functions": "[]", "datetime": DATE}},
    "translation": {"messages": [turn("user", [parts("Hallo")[0] | LANGUAGES])]},
    "no tools": {"messages": [ASK], "tools": []},
    "tools": {"messages": [ASK], "tools": [WEATHER]},
    "system and tools": {"messages": [SYSTEM, ASK, ANSWER, AGAIN], "tools": [WEATHER, PLAN]},
    "call": {
        "messages": [SYSTEM, ASK, turn("assistant", "", tool_calls=[CALL]), RESULT],
        "tools": [WEATHER],
    },
    "call without text": {
        "messages": [ASK, turn("assistant", None, tool_calls=[CALL]), RESULT, ANSWER, AGAIN],
        "tools": [WEATHER],
    },
    "call as text": {
        "messages": [ASK, turn("assistant", "", tool_calls=[AS_TEXT]), RESULT],
        "tools": [WEATHER],
    },
    "calls": {"messages": [SYSTEM, ASK, *CALLS, ANSWER, AGAIN], "tools": [WEATHER, PLAN]},
    "open call": {"messages": [ASK, CALLS[0]], "tools": [WEATHER, PLAN], "prompt": False},
}


def replace_texts(value, change):
    """Changes the strings in a value, but for those that steer a template."""
    if isinstance(value, dict):
        kept = ("role", "type", "id", "tool_call_id", "reasoning_effort", "required", *LANGUAGES)
        return {k: v if k in kept else replace_texts(v, change) for k, v in value.items()}
    if isinstance(value, list):
        return [replace_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def request(chat, date=None):
    """The driver's request for a conversation."""
    texts = {key: json.dumps(chat[key]) for key in ("tools", "variables") if key in chat}
    flags = int(chat.get("prompt", True))
    return {"conversation": json.dumps(chat["messages"]), "date": date, "flags": flags, **texts}


class Chat(Driver):
    """Writes the test data's BPE tokenizer to `folder`, with a template and more added tokens."""

    def __init__(self, build_dir, folder, template, *, special=(), plain=(), config=None):
        super().__init__(folder, build_dir)
        tokenizer = json.loads((DATA / "text/bpe/tokenizer.json").read_text())
        added = tokenizer["added_tokens"]
        known = {token["content"]: token["id"] for token in added} | tokenizer["model"]["vocab"]
        for name in sorted({"<s>", "</s>", *special, *plain} - set(known)):
            known[name] = len(known)
            flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
            added.append({"id": known[name], "content": name, "special": name not in plain} | flags)
        self.ids = known
        self.special = {token["id"] for token in added if token["special"]}

        folder.mkdir(exist_ok=True)
        usual = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": template}
        (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
        (folder / "tokenizer_config.json").write_text(json.dumps(usual | (config or {})))

    def apply(self, chats, date=None):
        return self.ask(request(chat, date) for chat in chats)

    def control_tokens(self, answer):
        return [token for token in answer.get("ids", []) if token in self.special]

    def render_each(self, templates, chat):
        """The answers to one conversation under each of the templates."""
        folder, requests = self.command[1], []
        for index, template in enumerate(templates):
            (own := folder / str(index)).mkdir(exist_ok=True)
            for name in "tokenizer.json", "tokenizer_config.json":
                if not (own / name).exists():
                    (own / name).hardlink_to(folder / name)
            (own / "chat_template.jinja").write_bytes(template.encode())
            requests += [{"load": str(own)}, request(chat, DATE)]
        return self.ask(requests)[1::2]


def apply(tokenizer, chat, template=None):
    """transformers' answer, in the form of the driver's."""
    chat = copy.deepcopy(chat)  # jinja2's indent can change a list
    options = {"tools": chat.get("tools"), "add_generation_prompt": chat.get("prompt", True)}
    options |= chat.get("variables", {}) | {"chat_template": template, "tokenize": False}
    clock = SimpleNamespace(now=lambda: datetime.datetime.fromisoformat(DATE))
    with mock.patch("transformers.utils.chat_template_utils.datetime", clock):
        try:
            text = tokenizer.apply_chat_template(chat["messages"], **options)
        except Exception as error:  # a template can raise any of Python's
            return {"error": str(error)}
    return {"text": text, "ids": tokenizer(text, add_special_tokens=False).input_ids}
