"""Times chat templates beside jinja2, as transformers runs it, in microseconds of CPU time.

logitkit starts from JSON text, and jinja2 from Python's objects. Neither compiles the template
while it is timed, and both must give the same prompt.
"""

import argparse
import ctypes
import json
import tempfile
import time
from collections.abc import Callable
from ctypes import byref, c_char_p, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any, ClassVar

from transformers.utils.chat_template_utils import render_jinja_template

TOKENIZER = Path(__file__).resolve().parents[1] / "tests/data/text/bpe/tokenizer.json"
SENTENCE = "The ferry leaves at nine, and the crossing takes about two hours in calm weather. "
SCHEMA = {"type": "object", "properties": {"city": {"type": "string", "description": "Its name"}}}
TOOLS = [
    {
        "type": "function",
        "function": {"name": f"f{n}", "description": SENTENCE, "parameters": SCHEMA},
    }
    for n in range(10)
]
CASES = {
    "1 message": (1, None),
    "11 messages, 10 tools": (11, TOOLS),
    "1,001 messages": (1001, None),
}


class Conversation(ctypes.Structure):
    _fields_: ClassVar[Any] = [
        *[("size", c_size_t), ("messages", c_char_p), ("messages_size", c_size_t)],
        *[("tools", c_char_p), ("tools_size", c_size_t)],
        *[("variables", c_char_p), ("variables_size", c_size_t)],
        *[("date", c_char_p), ("flags", c_uint64)],
    ]


def best_time(run: Callable[[], str]) -> float:
    """The best of five turns of at least 20 ms."""
    times = []
    for _ in range(5):
        start, count = time.process_time(), 0
        while time.process_time() - start < 0.02:
            run()
            count += 1
        times.append((time.process_time() - start) / count * 1e6)
    return min(times)


def compare(lk: ctypes.CDLL, tokenizer: c_void_p, template: str, count: int, tools: Any) -> str:
    roles = ["user", "assistant"]
    messages = [{"role": roles[n % 2], "content": SENTENCE * 4} for n in range(count)]
    text, listed = json.dumps(messages).encode(), json.dumps(tools).encode() if tools else None
    given = Conversation(ctypes.sizeof(Conversation), text, len(text), listed, len(listed or ""))
    given.flags = 1
    free = ctypes.CDLL(None).free

    def ours() -> str:
        prompt, size = c_void_p(), c_size_t()
        if lk.lk_tokenizer_render_conversation(tokenizer, byref(given), byref(prompt), byref(size)):
            raise SystemExit(lk.lk_last_error().decode())
        result = ctypes.string_at(prompt, size.value).decode()
        free(prompt)
        return result

    def theirs() -> str:
        options = {"tools": tools, "chat_template": template, "add_generation_prompt": True}
        return str(render_jinja_template([messages], **options)[0][0])

    if ours() != theirs():
        raise SystemExit("the prompts differ")
    return f"{best_time(ours):,.0f} | {best_time(theirs):,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="liblogitkit-model.so")
    parser.add_argument("templates", nargs="+", type=Path, help="files of Jinja")
    arguments = parser.parse_args()
    lk = ctypes.CDLL(arguments.library)
    lk.lk_last_error.restype = c_char_p
    print("| Template | Conversation | logitkit, µs | jinja2, µs |\n|---|---|--:|--:|")
    for path in arguments.templates:
        tokenizer = c_void_p()
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "tokenizer.json").symlink_to(TOKENIZER)
            Path(folder, "chat_template.jinja").symlink_to(path.resolve())
            if lk.lk_tokenizer_load(folder.encode(), byref(tokenizer)):
                raise SystemExit(lk.lk_last_error().decode())
        for name, case in CASES.items():
            print(f"| {path.stem} | {name} | {compare(lk, tokenizer, path.read_text(), *case)} |")
        lk.lk_tokenizer_destroy(tokenizer)


if __name__ == "__main__":
    main()
