"""Tiny chat models that say what a test wants, and templates with the usual forms of tool calls."""

import json

import numpy as np
from tiny_models import (
    CHATML,
    LLAMA_VOCAB,
    WIDTH,
    byte_characters,
    write_json,
    write_llama,
    write_safetensors,
)

TURNS = (
    "{% if tools %}<|im_start|>system\nTools: {{ tools | tojson }}<|im_end|>\n{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}"
    "{{ m.content }}CALLS<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{{ opening }}{% endif %}"
)
TEMPLATES = {
    "tagged": TURNS.replace(
        "CALLS",
        "{% for call in m.tool_calls %}<tool_call>\n{{ call.function | tojson }}\n</tool_call>"
        "{% endfor %}",
    ),
    "bare": TURNS.replace(
        "CALLS",
        "{% for call in m.tool_calls %}{{ raise_exception('one call') if not loop.first }}"
        '{"name": "{{ call.function.name }}", "parameters": '
        "{{ call.function.arguments | tojson }}}{% endfor %}",
    ),
    "plain": CHATML,
}
MARKERS = ("<think>", "</think>", "<tool_call>", "</tool_call>")
CITY = {
    "type": "object",
    "properties": {"city": {"$ref": "#/$defs/name"}, "days": {"type": "integer", "maximum": 9}},
    "required": ["city"],
    "$defs": {"name": {"type": "string", "maxLength": 8}},
}
TOOLS = [
    {
        "type": "function",
        "function": {"name": "weather", "description": "Rain", "parameters": CITY},
    },
    {"type": "function", "function": {"name": "weather_map", "parameters": {"type": "object"}}},
    {"type": "function", "function": {"name": "now"}},
]


def read_tensors(path):
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    return {name: np.zeros(each["shape"]) for name, each in json.loads(data[8:start]).items()}


def write_chat_model(folder, template, script=(), words=(), special=False):
    """A Llama that says the pieces of `script` in turn, each one token, and then ends its turn.

    Off its script it likes the end of a turn best, then `words`, then any byte. The markers are
    added tokens, which may be `special`.
    """
    write_llama(folder, context=4096)
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    vocab, added = tokenizer["model"]["vocab"], tokenizer["added_tokens"]
    ids = {token["content"]: token["id"] for token in added}
    vocab |= ids
    for piece in dict.fromkeys([*MARKERS, *script, *words]):
        name = "".join(byte_characters()[byte] for byte in piece.encode())
        ids[piece] = vocab.setdefault(name, len(vocab))
    added += [added[0] | {"id": ids[m], "content": m, "special": special} for m in MARKERS]
    write_json(folder / "tokenizer.json", tokenizer)
    names = {"bos_token": "<s>", "eos_token": "<|im_end|>"}
    write_json(
        folder / "tokenizer_config.json",
        names | {"chat_template": TEMPLATES.get(template, template)},
    )
    config = json.loads((folder / "config.json").read_text())
    write_json(folder / "config.json", config | {"vocab_size": len(vocab)})

    # The layers add nothing, so a token's embedding, its place in the script, decides the next.
    assert len(set(script)) == len(script) < WIDTH
    places, logits = np.zeros(len(vocab), int), np.zeros((len(vocab), WIDTH))
    logits[LLAMA_VOCAB:] = -9
    logits[[ids[word] for word in words]] = 5
    logits[ids["<|im_end|>"]] = 5.5
    for place, piece in enumerate(script):
        places[ids[piece]] = place + 1
        logits[ids[piece], place] = 30
    tensors = read_tensors(folder / "model.safetensors")
    tensors["model.norm.weight"] += WIDTH**-0.5
    tensors["model.embed_tokens.weight"] = np.eye(WIDTH)[places]
    tensors["lm_head.weight"] = logits
    write_safetensors(folder / "model.safetensors", tensors)
    return folder
