"""`logitkit chat`, from a pipe and on a terminal."""

import json
import os
import pty
import select
import signal
import subprocess
import termios

import pytest
from chat_models import TOOLS, write_chat_model
from cli_checks import assert_one_line, json_lines, succeeded
from test_cli_tools import TAGGED, THOUGHT
from tiny_models import write_llama

LETTERS = ("--regex=[a-z]{20}", "--threads=1")


def answer_to(cli, model, *texts, system=()):
    roles = ["user", "assistant"] * len(texts)
    messages = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]
    run = cli(
        "generate", "-m", model, *LETTERS, *system, "--messages=-", input=json.dumps(messages)
    )
    return succeeded(run).strip()


def test_each_line_is_a_turn_that_reads_only_its_own_tokens(cli, tmp_path):
    model, system = write_llama(tmp_path), ("--system", "Be brief.")
    args, lines = ("chat", "-m", model, *LETTERS, *system), "\ufeffOne\r\n\r\n/exit"
    first, second = json_lines(succeeded(cli(*args, "--jsonl", input=lines)), without=())
    assert first["content"] == answer_to(cli, model, "One", system=system)
    turns = ("One", first["content"], "/exit")
    assert second["content"] == answer_to(cli, model, *turns, system=system)
    assert second["cached"] >= 48
    assert succeeded(cli(*args, input=lines)) == f"{first['content']}\n{second['content']}\n"


def test_the_words_behind_a_choice_are_choices(cli, tmp_path):
    model = write_chat_model(tmp_path, "plain", ("no",))
    assert succeeded(cli("chat", "-m", model, "--choice", "yes", "no", input="Hi")) == "no\n"


def test_the_line_after_a_call_is_its_result(cli, tmp_path):
    write_chat_model(tmp_path, "tagged", (*THOUGHT, *TAGGED))
    args = ("chat", "-m", tmp_path, "--threads=1", "--jsonl", "--tools", json.dumps(TOOLS))
    dry = json_lines(succeeded(cli(*args, input="Rain?\ndry\n")))
    assert [len(result["tool_calls"]) for result in dry] == [1, 1]
    messages = [
        {"role": "user", "content": "Rain?"},
        {"role": "assistant", "reasoning_content": "Hm, é.", "tool_calls": dry[0]["tool_calls"]},
        {"role": "tool", "content": "dry", "tool_call_id": dry[0]["tool_calls"][0]["id"]},
    ]
    again = cli("generate", *args[1:], "--messages=-", input=json.dumps(messages))
    assert json.loads(succeeded(again))["tool_calls"] == dry[1]["tool_calls"]


def test_a_turn_that_fails_is_forgotten(cli, tmp_path):
    model = write_llama(tmp_path)
    run = cli("chat", "-m", model, *LETTERS, "-q", input="x" * 600 + "\nOne\n")
    assert (run.returncode, run.stdout) == (1, "\n" + answer_to(cli, model, "One") + "\n")
    assert "context" in run.stderr


@pytest.mark.parametrize(
    ("args", "words"),
    [(["Hi"], "no arguments"), (["--system=-"], "messages come from it"), (["--samples=2"], "one")],
)
def test_wrong_usage_is_named(cli, tmp_path, args, words):
    assert_one_line(cli("chat", "-m", write_llama(tmp_path), *args, input="a"), 2, words)


class Terminal:
    def __init__(self, *args):
        self.screen, device = pty.openpty()
        modes = termios.tcgetattr(device)
        modes[3] &= ~termios.ECHO
        termios.tcsetattr(device, termios.TCSANOW, modes)
        env = os.environ | {"TERM": "xterm", "NO_COLOR": ""}
        self.process = subprocess.Popen([*map(str, args)], stdin=device, stdout=device, env=env)
        os.close(device)

    def read(self, end="\n> "):
        seen = b""
        while end.encode() not in seen:
            assert select.select([self.screen], [], [], 60)[0], seen
            seen += os.read(self.screen, 65536)
        return seen.decode().replace("\r\n", "\n").removesuffix("\n> ")

    def say(self, text, **more):
        os.write(self.screen, text.encode() + b"\n")
        return self.read(**more)


@pytest.fixture
def terminal(build_dir):
    opened = []

    def start(model, *args):
        opened.append(Terminal(build_dir / "logitkit", "chat", "-q", "-m", model, *args))
        opened[0].read()
        return opened[0]

    yield start
    opened[0].process.kill()
    opened[0].process.wait()
    os.close(opened[0].screen)


def test_commands_edit_the_conversation(cli, terminal, tmp_path):
    chat = terminal(model := write_llama(tmp_path), *LETTERS)
    first = chat.say("One")
    second = chat.say("Two\\\nlines")
    assert second.strip() == answer_to(cli, model, "One", first.strip(), "Two\nlines")
    chat.say("/undo")
    assert chat.say("Two\\\nlines") == second
    chat.say("/clear")
    assert chat.say("One") == first
    os.write(chat.screen, b"\x04")
    assert chat.process.wait(60) == 0


def test_thoughts_are_faint(terminal, tmp_path):
    chat = terminal(write_chat_model(tmp_path, "tagged", (*THOUGHT, "\x1b[2J")), "--threads=1")
    seen = chat.say("Hi").replace("\x1b[22m\x1b[2m", "")
    assert seen == "\x1b[2mHm, é.\x1b[22m\n\n\\u001b[2J\n"


def test_ctrl_c_stops_an_answer_and_not_the_chat(terminal, tmp_path):
    chat = terminal(write_llama(tmp_path, context=100_000), "--threads=1", "--regex=a{90000}")
    for _ in range(2):
        seen = chat.say("Go", end="a")
        chat.process.send_signal(signal.SIGINT)
        assert len(seen + chat.read()) < 90_000
    chat.process.terminate()
    assert chat.process.wait(60) == 1
