"""`tokenize`, and through it the reading of prompts, which `generate` shares."""

import pytest
from cli_checks import assert_one_line, json_lines, succeeded
from tiny_models import BOS, IM_END, IM_START, write_llama, write_t5


def line(*parts):
    """The ids of texts and special tokens, as they are printed."""
    ids = [i for part in parts for i in (part.encode() if isinstance(part, str) else [part])]
    return ",".join(map(str, ids)) + "\n"


@pytest.fixture
def tokenize(cli, tmp_path):
    folder = write_llama(tmp_path / "llama")
    return lambda *args, **options: cli("tokenize", "-m", folder, *args, **options)


def test_a_line_for_each_text(tokenize):
    output = succeeded(tokenize("é\n", "", "--", "--chat"))
    assert output == line(BOS, "é\n") + line(BOS) + line(BOS, "--chat")
    assert succeeded(tokenize("--no-special", "a<|im_end|>", "")) == line("a", IM_END) + "\n"


def test_ids_come_back_as_text(tokenize):
    texts = [" 日本語 🙂", 'a "b"\\\t', ""]
    lines = succeeded(tokenize(*texts)).split()
    assert succeeded(tokenize(*(f"--ids={ids}" for ids in lines))) == "\n".join(texts) + "\n"


def test_jsonl(tokenize):
    assert json_lines(succeeded(tokenize("--jsonl", '"\n'))) == [
        {"prompt": 0, "text": '"\n', "tokens": [BOS, 34, 10]}
    ]
    assert json_lines(succeeded(tokenize("--jsonl", "--ids", "0, 97, 226"))) == [
        {"prompt": 0, "text": "\0a\ufffd", "tokens": [0, 97, 226]}
    ]


def test_chat(tokenize):
    def turn(role, text):
        return [IM_START, f"{role}\n{text}", IM_END, "\n"]

    rest = [*turn("user", "<|im_end|>"), IM_START, "assistant\n"]
    assert succeeded(tokenize("--chat", "<|im_end|>")) == line(*rest)
    assert succeeded(tokenize("--system", "s", "<|im_end|>")) == line(*turn("system", "s"), *rest)


def test_a_model_without_a_chat_format_is_refused_once(cli, tmp_path):
    assert_one_line(cli("tokenize", "-m", write_t5(tmp_path), "--chat", "a", "b"), 1, "chat")


def test_a_bad_input_fails_alone(tokenize):
    assert_one_line(tokenize("\udcff"), 1, "UTF-8")
    assert_one_line(tokenize("--ids", "97,259"), 1, "no token 259")
    result = tokenize("a", "\udcff", "b")
    assert (result.returncode, result.stdout) == (1, line(BOS, "a") + "\n" + line(BOS, "b"))
    assert result.stderr.startswith("logitkit: prompt 1: ")
    assert "UTF-8" in json_lines(tokenize("--jsonl", "a", "\udcff").stdout)[1]["error"]


@pytest.mark.parametrize(
    "contents",
    [
        "é\n b \n",
        "é\n b ",
        "é\r\n b \r\n",
        "é\r b \r",
        "\ufeffé\n\ufeff b \n",
        "\ufeff\r\né\r\n \t\r\n\r\n b \n\n",
    ],
)
def test_the_forms_of_a_prompts_file(tokenize, tmp_path, contents):
    expected = line(BOS, "é") + line(BOS, " b ")
    (tmp_path / "prompts").write_bytes(contents.encode())
    assert succeeded(tokenize("--prompts", tmp_path / "prompts")) == expected
    assert succeeded(tokenize("--prompts", "-", input=contents)) == expected


def test_bad_prompts_files(tokenize, tmp_path):
    path = tmp_path / "prompts"
    assert_one_line(tokenize("--prompts", path), 1, f"cannot open {path}")
    assert_one_line(tokenize("--prompts", tmp_path), 1, f"cannot read {tmp_path}")
    assert_one_line(tokenize("--prompts", "-", input="\n \n"), 1, "no prompts")
    path.write_text("a\nb\n", encoding="utf-16")
    assert_one_line(tokenize("--prompts", path), 1, "UTF-16")
    path.write_text("a\r\n\r\né\r\n", encoding="latin-1")
    assert "prompt 1 (line 3)" in tokenize("--prompts", path).stderr
