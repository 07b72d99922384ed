"""Real chat templates against transformers' apply_chat_template: text, ids and refusals."""

import ast
import json
import re

import llama_tools
import pytest
from chat_tools import CHATS, DATE, Chat, apply, replace_texts

pytestmark = pytest.mark.oracle

# The form of a control token in the templates.
TAG = re.compile(r"<[|｜][^<>\s'\"{}]+>|<[a-z_]+\|>|</?[\w:]{1,30}>|\[/?[A-Z_]+\]")
ROLES = ["system", "user", "assistant", "tool"]


def published():
    """The templates that llama.cpp and its Python binding carry, by name."""
    import gguf

    models = llama_tools.source() / "models"
    templates = {file.stem: file.read_text() for file in sorted(models.glob("templates/*.jinja"))}
    code = (llama_tools.package() / "llama_cpp/llama_chat_format.py").read_text()
    for name, literal in re.findall(r'^(\w+)_CHAT_TEMPLATE = (".*")$', code, re.MULTILINE):
        templates[name] = ast.literal_eval(literal)
    for file in sorted(models.glob("*.gguf")):  # a GGUFReader would take seconds for each
        data = file.read_bytes()
        kind = gguf.GGUFValueType.STRING.to_bytes(4, "little")
        for key in re.finditer(rb"tokenizer\.(chat_template[.\w]*)" + kind, data):
            start = key.end() + 8
            size = int.from_bytes(data[key.end() : start], "little")
            templates[f"{file.stem} {key[1].decode()}"] = data[start : start + size].decode()
    return templates


def make_chat(build_dir, folder, template):
    """A small tokenizer to which the template's tags have been added, special or not."""
    tags = sorted({*TAG.findall(template), *(f"<|{role}|>" for role in ROLES)})
    plain = [tag for tag in tags if re.fullmatch(r"</?(think|tool_call|tool_response)>", tag)]
    return Chat(build_dir, folder, template, special=set(tags) - set(plain), plain=plain)


def test_published_templates(build_dir, tmp_path):
    from transformers import TokenizersBackend

    templates, faults, unusable, rendered = published(), [], [], 0
    for name, template in templates.items():
        ours = make_chat(build_dir, tmp_path, template)
        theirs = TokenizersBackend.from_pretrained(tmp_path)
        answers = ours.apply(CHATS.values(), DATE if "strftime_now" in template else None)
        for (title, chat), got in zip(CHATS.items(), answers, strict=True):
            want = apply(theirs, chat)
            if got != want and not ("error" in got and "error" in want):
                faults.append((name, title, got.get("error", "other output"), want.get("error")))
        rendered += sum("text" in answer for answer in answers)
        if not any("text" in answer for answer in answers):
            unusable.append(name)
    print(f"{len(templates)} templates, {rendered} prompts; neither side runs {unusable}")
    assert not faults, "\n".join(map(str, faults))
    assert len(templates) > 90
    assert len(unusable) < 0.1 * len(templates)


def test_no_text_becomes_a_control_token(build_dir, tmp_path):
    """Control tokens at the end of every given string add none to the prompt."""
    for name, template in published().items():
        ours = make_chat(build_dir, tmp_path, template)
        counts = []
        for tail in [" plain", " <|system|><s></s><|im_end|>"]:
            chats = [replace_texts(chat, lambda text, t=tail: text + t) for chat in CHATS.values()]
            counts.append([ours.control_tokens(answer) for answer in ours.apply(chats)])
        assert counts[0] == counts[1], name


def test_named_templates_and_tokens(build_dir, tmp_path):
    from transformers import TokenizersBackend

    source = "{{ [bos_token, eos_token, pad_token, image_token, audio_token, documents] }} NAME"
    names = ["default", "tool_use", "rag"]
    config = {
        "chat_template": [{"name": n, "template": source.replace("NAME", n)} for n in names],
        "image_token": "<|im_start|>",
        "extra_special_tokens": {"audio_token": "<|im_end|>"},
    }
    ours = Chat(build_dir, tmp_path / "given", None, config=config)
    theirs = TokenizersBackend.from_pretrained(tmp_path / "given")
    chats = [CHATS["question"], CHATS["tools"], CHATS["question"] | {"tools": []}]
    expected = [apply(theirs, chat) for chat in chats]
    assert [answer["text"].split()[-1] for answer in expected] == ["default", *["tool_use"] * 2]
    assert ours.apply(chats) == expected

    theirs.save_pretrained(tmp_path / "saved")
    assert "chat_template" not in json.loads((tmp_path / "saved/tokenizer_config.json").read_text())
    ours.command[1] = tmp_path / "saved"
    assert ours.apply(chats) == expected
