"""fuzz_seeds.py FOLDER: writes each fuzz target's first corpus and its dictionary."""

import json
import re
import sys
import tempfile
from pathlib import Path

import jinja_samples
import numpy as np
import tiny_gguf
from schema_samples import SCHEMAS
from test_schema_logic import COMPLETE
from test_tokenizer_gguf import fields_of
from tiny_models import write_llama, write_t5

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "tests/data"
KINDS = ("bpe", "sentence", "unigram")
GENERATION = {
    **{"do_sample": True, "temperature": 0.7, "top_k": 5, "top_p": 0.9, "num_beams": 2},
    **{"eos_token_id": [1, 2], "bad_words_ids": [[3], [4, 5]], "early_stopping": "never"},
}
REGEXES = [
    r"(?i)[^\d]{2,5}(a|é)*$",
    r"^\p{Lu}\w+(?:\s[a-z&-]+?){0,2}\.",
    r"(?P<x>\x41|\u00e9|\x{1F355})+\W?|",
    r"(?s).{3}[[:alpha:]\]\\]\D\S\P{N}",
    r"((a|b)*a(a|b){4}){1,}",
    r"^(?!^[-+.]*$)(?=.{1,9}(?<!0)$)\d*\.?\d*\b",
    r"((ab|1){9,300}\B0?){2,200}$",
]
GRAMMARS = [
    'root ::= item ("," item){0,300} # a list\r\nitem ::= "(" root? ")" | [^(),\\x00-\\x1f]+\n',
    'root ::= a a "\\u00e9"*\na ::= (\n"a" a | "ab" |\n. ){2,} | ""',
    'root ::= b? root "a" | <think> | never\nb ::= [\\U0001F355-]',
]
# A budget, flags, a regex, two markers, a stop string and banned phrases.
COMPOSED = [
    b"\x14\x01[a-c]{2,9}(ab|10)\0</t>\0\0\n\n\0abc\0cc\0",
    b'\x09\x06(true|null)+\0\0<>\0","\0ll\0',
    b"\x20\x03\0!\0\0\0\xc3\xa9\0",
]
OPTIONS = [
    "top_p 0.5 top_k -1 seed 1,2 eos none ban_ids 1,2 ban_ids 3,x stop é stop b",
    "beams 2 n_best 3 early_stopping never choices a regex a regex b length_penalty 1e99",
]
TOOL = {"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}
CALL = {"id": "1", "function": {"name": "f", "arguments": '{"a": [0.1]}'}}
CALLED = [
    {"role": "developer", "content": "a"},
    {"role": "user", "content": "b", "name": "c"},
    {"role": "assistant", "content": None, "reasoning_content": "d", "tool_calls": [CALL]},
    {"role": "tool", "content": "e", "tool_call_id": "1"},
]
REQUESTS = [
    {"prompt": "é", "id": 1, "top_p": 0.5, "seed": 2**63, "stop": ["a"], "eos": [], "top_k": 2.0},
    {"ids": [1, 2], "id": "a", "json_schema": {"type": "null"}, "early_stopping": True, "x": None},
    {"messages": [{"role": "user", "content": [{"type": "text", "text": "a"}]}], "system": "b"},
    {"prompt": "a", "chat": True, "date": "2025-01-31", "choices": ["a", "b"], "n_best": 2},
    {"prompt": "a", "tools": [TOOL], "tool_choice": "required", "seed": 1, "temperature": 2},
    {"prompt": "a", "tools": [TOOL], "tool_choice": TOOL, "think_tokens": 3, "max_tokens": 60},
    {"prompt": "a", "tools": [TOOL], "json_schema": {}, "parallel_tool_calls": False},
    {"messages": CALLED, "tools": [TOOL], "chat_template_kwargs": {"think": True}},
    {"messages": CALLED, "tools": [TOOL], "tool_choice": "none", "stop": "a"},
]
OPENAI_REQUESTS = [
    {"prompt": ["é", [1, 2]], "echo": True, "logprobs": 2, "max_tokens": 0, "n": 2, "seed": -5},
    {"prompt": [5, 9], "stream": True, "stream_options": {"include_usage": True}, "best_of": 1},
    {"prompt": "a", "beams": 2, "n": 2, "logit_bias": {"5": -100}, "suffix": "", "user": "u"},
    {"prompt": "a", "choices": ["a", "b"], "modalities": ["text"], "logprobs": 0, "stream": True},
    *(
        {"messages": [{"role": "user", "content": "a"}], "max_completion_tokens": 9, **fields}
        for fields in [
            {"tools": [{"type": "function", "function": {"name": "f"}}], "stream": True}
            | {"tool_choice": "required", "max_completion_tokens": 30},
            {"response_format": {"type": "json_object"}, "logprobs": True, "top_logprobs": 3},
            {"response_format": {"type": "json_schema", "json_schema": {"schema": {"const": 1}}}},
        ]
    ),
]
HTTP_REQUESTS = [
    b"POST /v1/completions?a HTTP/1.1\r\nHost: [::1]:80\r\nContent-Length: 2\r\n\r\n{}",
    b"\r\nPOST / HTTP/1.1\nHost: localhost\nTransfer-Encoding: chunked\nExpect: 100-continue\n\n"
    b"1;a=b\r\n{\r\nA\r\n0123456789\r\n0\r\nA: b\r\n\r\n",
    b"GET /health HTTP/1.0\r\nOrigin: http://a\r\nAuthorization: Bearer key\r\n\r\n" * 2,
]
JSON_TEXTS = [
    r'{"a": [true, false, null, {}], "b": {"a": [], "a": "\"\\\/\b\f\n\r\t"}, "": "é東🍕"}',
    r'["\u00e9\ud83c\udf55", "\u0000"]',
    r'{"\u0000": "\ud800\u0041\udc00"}',
    "[0, -0, -0.0, 1.25e3, 1E-400, 0.1e+2, 4.9e-324, 1.7976931348623157e308]",
    "[9223372036854775807, -9223372036854775808, 9007199254740993]",
    "[9223372036854775808, 1e999, Infinity, -Infinity, NaN]",
    " \t\r\n-12.5 ",
    *("[1,]", "[01]", "[1.]", "[.1]", "[1e]", "[+1]", '{"a" 1}', '["\t"]', "[] []", "[nul]", '"'),
    "[" * 300 + "]" * 300,
]
# The sources whose string literals are a target's words.
SOURCES = {
    "config": "model/{config_json,features}.c",
    "gguf": "{model/config_gguf,model/features,model/names,tokenizer/gguf_reader,format/gguf*}.c",
    "grammar": "grammar/gbnf/parse.c",
    "http": "../server/{http_reader,access}.c",
    "json": "format/json.c",
    "options": "completion/option_table.c",
    "request": "completion/{json_request,messages,option_table,tools}.c",
    "safetensors": "{format/s*,model/names}.c",
    "schema": "grammar/json_schema/*.c",
    "server": "{../server/translate,completion/messages,completion/option_table}.c",
    "regex": "grammar/regex/{parse,unicode}.c",
    "template": "chat/{*,jinja/*}.c",
    "tokenizer": "{tokenizer/json*,chat/*,chat/jinja/*}.c",
}


def gguf():
    for kind in KINDS:
        fields = fields_of(kind).items()
        names = {key: key if key == "chat_template" else f"ggml.{key}" for key, _ in fields}
        yield b"\0" + tiny_gguf.gguf_bytes({f"tokenizer.{names[key]}": v for key, v in fields})
    for write in write_llama, write_t5:
        with tempfile.TemporaryDirectory() as folder:
            metadata, tensors = tiny_gguf.from_folder(write(Path(folder)))
        weights = sum(4 * tensor.size for tensor in tensors.values())
        yield b"\1" + tiny_gguf.gguf_bytes(metadata, tensors)[:-weights]


def safetensors():
    for choice, family in enumerate(("llama", "t5")):
        data = (DATA / "vectors/models" / family / "model.safetensors").read_bytes()
        header = data[8 : 8 + int.from_bytes(data[:8], "little")]
        yield bytes([choice]) + header
        yield bytes([choice + 2]) + data[:8] + header + b'\0{"weight_map": {"a": "shard"}}'


def config():
    rope = {"rope_type": "llama3", "factor": 8, "original_max_position_embeddings": 16}
    for choice, family in enumerate(("llama", "t5")):
        given = json.loads((DATA / "vectors/models" / family / "config.json").read_text())
        for files in [given | {"x": float("nan")}], [given | {"rope_scaling": rope}, GENERATION]:
            yield bytes([choice]) + "\0".join(map(json.dumps, files)).encode()


def tokenizer():
    for kind in KINDS:
        names = "tokenizer.json", "tokenizer_config.json"
        files = [json.loads((DATA / "text" / kind / name).read_text()) for name in names]
        texts = [json.dumps(each, ensure_ascii=False, separators=(",", ":")) for each in files]
        yield "\0".join(texts).encode()
        yield "\0".join([*texts, files[1].get("chat_template", "")]).encode()


def template():
    chat = jinja_samples.CHAT
    parts = [chat["messages"][:2], [{"name": "`"}], chat["variables"]]
    given = "\0".join(json.dumps(part).replace("a,b", "a`b").replace("<&>", "`") for part in parts)
    for source in jinja_samples.expressions(0, 150) + jinja_samples.programs(0, 20):
        yield f"{source}\0{given}".encode()


def text():
    samples = [" The cat's  123 e\u0301 ﬁ\r\n東京 🍕", "<s>a</s> <|im_end|>b<|eot_id|> . n't"]
    for flags, sample in enumerate(samples * 2):
        yield bytes([flags]) + f"{sample[5:7]}\0{sample}".encode()


def decode():
    random = np.random.default_rng(0)
    for size in 9, 70, 600:
        logits = (3 * random.standard_normal(size)).astype("<f4").tobytes()
        yield bytes(31) + logits
        yield bytes([176, 186, 0, 0, 216, 0, 0, 5]) + bytes(23) + logits


TARGETS = {each.__name__: each for each in (config, decode, gguf, safetensors, text, tokenizer)}
TARGETS["template"] = template
TARGETS["json"] = lambda: (flags + t.encode() for t in JSON_TEXTS for flags in (b"\0", b"\x1d"))
TARGETS["options"] = lambda: ((line + " ").replace(" ", "\0").encode() for line in OPTIONS)
TARGETS["compose"] = lambda: COMPOSED
TARGETS["grammar"] = lambda: map(str.encode, GRAMMARS)
TARGETS["regex"] = lambda: map(str.encode, REGEXES)
TARGETS["request"] = lambda: (
    json.dumps(each).encode() + space for each in REQUESTS for space in (b"", b" " * 6)
)
TARGETS["http"] = lambda: HTTP_REQUESTS
TARGETS["server"] = lambda: (json.dumps(each).encode() for each in OPENAI_REQUESTS)
TARGETS["schema"] = lambda: (
    json.dumps(schema).encode() for schema in [*SCHEMAS.values(), *COMPLETE]
)


def words(target):
    pattern = SOURCES.get(target, "../tests/text/encode.c")
    head, options, tail = re.fullmatch(r"(.*?)(?:\{(.*)\})?([^{}]*)", pattern).groups()
    globs = [head + option + tail for option in (options or "").split(",")]
    found = [list(ROOT.glob(f"src/{glob}")) for glob in globs]
    assert all(found), pattern
    code = "".join(path.read_text() for paths in found for path in paths)
    return sorted({*re.findall(r'"[\w$.<|>/-]{2,60}"', code, re.ASCII), '"null"', '"1e30"', '"-1"'})


def write(folder):
    for target, make in TARGETS.items():
        (folder / target).mkdir(parents=True, exist_ok=True)
        (folder / f"{target}.dict").write_text("\n".join(words(target)) + "\n")
        findings = [path.read_bytes() for path in sorted(DATA.glob(f"fuzz/{target}/*"))]
        for index, seed in enumerate([*make(), *findings]):
            (folder / target / f"seed-{index}").write_bytes(seed)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
