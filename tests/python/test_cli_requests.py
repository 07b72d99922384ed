"""`generate --requests`, on a tiny random model that has a token for each byte."""

import json
import os
import select
import signal
import subprocess
import threading
from pathlib import Path
from random import Random

import pytest
from cli_checks import assert_one_line, generated, json_lines, succeeded
from tiny_models import write_llama

SCHEMA = {"type": "object", "properties": {"a": {"type": "boolean"}}, "required": ["a"]}
LONG = {"prompt": "a", "max_tokens": 200_000, "eos": []}
SHORT = {"prompt": "b", "max_tokens": 2}
LINE_LIMIT = 16 << 20


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return write_llama(tmp_path_factory.mktemp("llama"), context=1 << 18)


def text_of(lines):
    return "".join((each if isinstance(each, str) else json.dumps(each)) + "\n" for each in lines)


@pytest.fixture
def answer(cli, llama):
    def run(lines, *args, **more):
        base = ("generate", "-m", llama, "--threads=1", "--max-tokens=12", "--requests=-")
        return cli(*base, *args, input=text_of(lines), **more)

    return run


@pytest.fixture
def start(build_dir, llama):
    processes = []

    def run(*args, **more):
        command = [build_dir / "logitkit", "generate", "-m", llama, "--threads=1", "--requests=-"]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        processes.append(subprocess.Popen([*command, *args], **pipes | more))
        return processes[-1]

    yield run
    for process in processes:
        process.kill()
        process.wait()


def send(process, lines):
    process.stdin.write(text_of(lines).encode())
    process.stdin.flush()


def read_line(pipe):
    assert select.select([pipe], [], [], 60)[0], "timed out"
    return pipe.readline().decode()


def as_alone(results):
    """As --jsonl has the results of one prompt."""
    return [{k: v for k, v in r.items() if k != "ranks"} | {"prompt": 0} for r in results]


def of_prompt(results, index):
    found = [result for result in results if result["prompt"] == index]
    assert {result["ranks"] for result in found} == {len(found)}
    return as_alone(found)


def test_each_line_gives_what_its_options_give_alone(cli, llama, answer):
    user = {"role": "user", "content": "twö"}
    parts = [{"type": "text", "text": piece} for piece in ("tw", "ö")]
    cases = [
        ({"prompt": "twö", "top_k": None}, ["twö"]),
        ({"prompt": ""}, [""]),
        ({"ids": [5, 6], "max_tokens": 3.0}, ["--ids=5,6", "--max-tokens=3"]),
        ({"prompt": "twö", "chat": True}, ["twö", "--chat"]),
        ({"messages": [user]}, ["twö", "--chat"]),
        ({"messages": [user | {"content": parts, "name": None}]}, ["twö", "--chat"]),
        ({"messages": [{"role": "system", "content": "S"}, user]}, ["twö", "--system=S"]),
        (
            {"prompt": "a", "system": "S", "date": "2025-01-31"},
            ["a", "--system=S", "--date=2025-01-31"],
        ),
        (
            {"prompt": "a", "samples": 4, "seed": 2**64 - 2, "top_p": 0.9, "stop": ["e", "\x01"]},
            ["a", "--samples=4", f"--seed={2**64 - 2}", "--top-p=0.9", "--stop=e", "--stop=\x01"],
        ),
        (
            {"prompt": "a", "n_best": 3, "early_stopping": True, "ban_ids": 7},
            ["a", "--n-best=3", "--early-stopping=true", "--ban-ids=7"],
        ),
        ({"prompt": "a", "regex": "x|y", "n_best": 5}, ["a", "--regex=x|y", "--n-best=5"]),
        (
            {"prompt": "a", "choices": ["y", "n"], "n_best": 2},
            ["a", "--choice", "y", "n", "--n-best=2"],
        ),
        *(
            (
                {"prompt": "a", "json_schema": schema, "json_spaces": 0},
                ["a", "--json-schema", json.dumps(SCHEMA), "--json-spaces=0"],
            )
            for schema in (SCHEMA, json.dumps(SCHEMA))
        ),
    ]
    results = json_lines(succeeded(answer(line for line, _ in cases)))
    order = [(result["prompt"], result["rank"]) for result in results]
    assert order == sorted(set(order))
    for index, (_, args) in enumerate(cases):
        assert of_prompt(results, index) == generated(cli, llama, *args), args


def test_the_command_line_gives_the_defaults(cli, llama, answer):
    common = ("--seed=4", "--temperature=2")
    defaults = (*common, "--system=S", "--regex=[a-z]{3}")
    own_system = [{"role": "system", "content": "T"}, {"role": "user", "content": "a"}]
    cases = [
        ({"prompt": "a"}, ["a", *defaults]),
        ({"prompt": "a", "seed": 5, "regex": None}, ["a", *defaults, "--seed=5"]),
        ({"messages": own_system}, ["a", *defaults, "--system=T"]),
        ({"prompt": "a", "choices": ["x"]}, ["a", *common, "--system=S", "--choice=x"]),
        ({"prompt": "a", "chat": False}, ["a", *common, "--regex=[a-z]{3}"]),
        ({"ids": [7]}, ["--ids=7", *common, "--regex=[a-z]{3}"]),
    ]
    results = json_lines(succeeded(answer((line for line, _ in cases), *defaults)))
    for index, (_, args) in enumerate(cases):
        assert of_prompt(results, index) == generated(cli, llama, *args), args


def test_a_bad_line_fails_alone_and_in_its_place(answer):
    user = {"role": "user", "content": "a"}
    bad = [
        ("hello", "invalid JSON at byte 1"),
        ('{"prompt": "a"} {}', "end of the text expected"),
        ('{"prompt": "a", "prompt": "b"}', "duplicate key"),
        ('{"prompt": "\\ud800"}', "surrogate"),
        ('{"prompt": "a", "top_p": NaN}', "top_p is nan"),
        ('{"prompt": "a", "id": NaN}', "id is NaN"),
        ("{\0}", "UTF-16"),
        ("[" * 300, "too deep"),
        (json.dumps({"prompt": "a" * LINE_LIMIT}), "at most 16 MiB"),
        (["a"], "expected a JSON object"),
        ({}, "needs one of"),
        ({"prompt": "a", "ids": [1]}, "just one of"),
        ({"prompt": 5}, "prompt is 5"),
        ({"ids": []}, "at least one"),
        ({"ids": [1, 2.5]}, "ids is [1, 2.5]"),
        ({"ids": [9999], "samples": 1}, "9999"),
        ({"ids": [1], "chat": True}, "not to ids"),
        ({"prompt": "a", "date": "2025-01-31"}, "applies to a chat"),
        ({"messages": [user], "date": "2025-02-30"}, "2025-02-30"),
        ({"messages": []}, "messages is []"),
        ({"messages": [user | {"role": "robot"}]}, '"robot"'),
        ({"messages": [user | {"content": [{"type": "image_url"}]}]}, "image_url"),
        ({"messages": [user | {"tool_calls": [1]}]}, "tool_calls"),
        ({"prompt": "a", "topk": 1}, 'no option "topk"'),
        ({"prompt": "a", "top_k": "1"}, 'top_k is "1"'),
        (json.dumps({"prompt": "a", "top_k": "é" * 99}, ensure_ascii=False), 'top_k is "éé'),
        ({"prompt": "a", "seed": 2**64}, "seed is"),
        ({"prompt": "a", "seed": 1e19}, "seed is"),
        ({"prompt": "a", "top_p": 0.5, "beams": 2}, "top_p does not go with beams"),
        ({"prompt": "a", "regex": "(a"}, "("),
        ({"prompt": "a", "regex": "a{20}"}, "max_tokens is 12"),
        ({"prompt": "a", "json_schema": "schema.json"}, "value expected"),
        ({"prompt": "a" * (1 << 18), "beams": 2}, "context"),
    ]
    run = answer([each for line, _ in bad for each in (line, SHORT)])
    results = json_lines(run.stdout)
    assert run.returncode == 1
    assert [result["prompt"] for result in results] == list(range(2 * len(bad)))
    assert as_alone(results[1::2]) == as_alone(json_lines(answer([SHORT]).stdout)) * len(bad)
    for index, (result, (_, words)) in enumerate(zip(results[::2], bad, strict=True)):
        assert (result["finish"], result["tokens"]) == ("error", [])
        assert words in result["error"]
        assert f"logitkit: prompt {2 * index} (line {2 * index + 1}): " in run.stderr


def test_an_id_comes_back_as_it_was_written(answer):
    ids = ["é\n", 2**70, -1.5]
    lines = [*(SHORT | {"id": id} for id in ids), {"topk": 1, "id": 7}, SHORT]
    assert [each.get("id") for each in json_lines(answer(lines).stdout)] == [*ids, 7, None]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_files_as_people_save_them(cli, llama, answer, tmp_path, ending):
    lines = ["\ufeff" + json.dumps(SHORT), "", " \t", '\ufeff{"ids": [9999]}', json.dumps(SHORT)]
    (path := tmp_path / "saved.jsonl").write_bytes(ending.join(lines).encode())
    run = cli("generate", "-m", llama, "--threads=1", "--requests", path)
    assert json_lines(run.stdout) == json_lines(answer([SHORT, {"ids": [9999]}, SHORT]).stdout)
    assert "prompt 1 (line 4)" in run.stderr


def test_no_lines_give_no_results(answer):
    assert succeeded(answer([])) == ""


def test_mistakes_of_the_command_line(cli, llama, answer):
    assert_one_line(answer([SHORT], "a"), 2, "just one of")
    assert_one_line(answer([SHORT], "--seed=1,2"), 2, "one --seed")
    assert_one_line(answer([SHORT], "--json-schema=-"), 2, "--requests cannot both")
    assert_one_line(answer([SHORT], "--cache-size=lots"), 2, '--cache-size is "lots"')
    assert_one_line(answer([SHORT], "--regex=a{20}"), 1, "--regex", "max_tokens is 12")
    assert_one_line(cli("generate", "-m", llama, "--requests=none.jsonl"), 1, "none.jsonl")


def test_the_tenth_turn_of_a_chat_reads_only_its_new_tokens(start):
    """The producer waits for each answer. A token is a byte, and each marker is one."""
    process, messages, known = start("--regex=[a-z]{8}"), [], 0
    for turn in range(10):
        messages.append({"role": "user", "content": f"question {turn}"})
        send(process, [{"messages": messages}])
        result = json.loads(read_line(process.stdout))
        assert result["cached"] == known
        known = sum(len(f"<{m['role']}\n{m['content']}>\n") for m in messages)
        known += len(f"<assistant\n{result['text']}")
        messages.append({"role": "assistant", "content": result["text"]})
    summary = process.communicate(timeout=60)[1].decode()
    assert process.returncode == 0
    assert f"prompt:    {known - 10 * 8} tokens" in summary


def wait_for_error(process, lines):
    """Sends the lines and a bad one, whose complaint shows that they have all been read."""
    writer = threading.Thread(target=send, args=(process, [*lines, "bad"]))
    writer.start()
    assert "invalid JSON" in read_line(process.stderr)
    writer.join()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_long_result_holds_up_only_printing_and_a_signal_loses_nothing(start, tmp_path, number):
    """The ids make 12 MB of results, which is more than waits in memory."""
    process, count = start(env=os.environ | {"TMPDIR": str(tmp_path)}), 3000
    lines = [
        LONG if at % 1000 == 0 else SHORT | {"max_tokens": 1 + at % 5, "id": f"{at:4000}"}
        for at in range(count)
    ]
    wait_for_error(process, [*lines, *[SHORT] * 1000])
    assert not select.select([process.stdout], [], [], 0)[0]
    process.send_signal(number)
    results = json_lines(process.stdout.read().decode())
    assert (process.wait(60), process.stderr.read()) == (1, b"logitkit: interrupted\n")
    assert [result["prompt"] for result in results] == list(range(count + 1001))
    for line, result in zip(lines, results, strict=False):
        assert result.get("id") == line.get("id")
        assert result["finish"] == ("cancelled" if line is LONG else "length")
    assert not list(tmp_path.iterdir())


def test_results_that_finish_in_any_order_come_out_whole(answer):
    """Long results overlap, so room in the spool is taken and given back all the time."""
    random = Random(1)
    lengths = random.choices([1, 2, 5, 30, 400], [40, 40, 10, 4, 1], k=2000)
    sizes = random.choices([1, 500, 4000, 60_000], k=len(lengths))
    lines = [
        {"ids": [at % 200], "eos": [], "max_tokens": length, "id": f"{at:{size}}"}
        for at, (length, size) in enumerate(zip(lengths, sizes, strict=True))
    ]
    results = json_lines(succeeded(answer(lines)))
    assert [len(result["tokens"]) for result in results] == lengths
    assert all(result["id"] == line["id"] for result, line in zip(results, lines, strict=True))


def test_under_a_guard_the_default_limit_is_the_context(cli, tmp_path):
    lines = [{"prompt": "a", "eos": []}, {"prompt": "a", "regex": "b{400}"}]
    lines.append({"prompt": "a", "regex": "b+", "eos": []})
    folder = write_llama(tmp_path, context=512)
    run = cli("generate", "-m", folder, "--threads=1", "--requests=-", input=text_of(lines))
    free, whole, endless = json_lines(run.stdout)
    assert (len(free["tokens"]), whole["text"], whole["forced"]) == (256, "b" * 400, False)
    assert (len(endless["tokens"]), endless["forced"]) == (512 - 1, True)


def test_results_that_have_nowhere_to_wait_end_the_run(answer, tmp_path):
    lines = [LONG, *[SHORT | {"id": "x" * 100_000}] * 100]
    run = answer(lines, env={"TMPDIR": tmp_path / "none"})
    assert_one_line(run, 1, "TMPDIR", "No such file")


def test_a_signal_ends_the_wait_for_a_line(start):
    process = start()
    wait_for_error(process, [])
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 1


def test_a_small_cache_changes_no_result(answer):
    lines = [{"prompt": f"text {at}" * (1 + at % 9), "max_tokens": 40} for at in range(40)]
    lines[7] = {"prompt": "a" * 2000}
    small = json_lines(answer(lines, "--cache-size=128K").stdout)
    large = json_lines(succeeded(answer(lines)))
    assert "cache" in small.pop(7)["error"]
    assert small == large[:7] + large[8:]


def peak_kilobytes(build_dir, llama, path, count):
    """A last line keeps the process alive, so that its own peak can be read."""
    kinds = [{}, {"regex": "[a-f]"}, {"choices": ["a", "b"]}, {"top_k": 5, "stop": "x"}, {"x": 1}]
    with path.open("w") as file:
        for at in range(count):
            own = {"regex": f"a|{at}"} if at % 50 == 0 else kinds[at % 5]
            print(json.dumps({"prompt": str(at), "max_tokens": 2} | own), file=file)
        print(json.dumps(LONG), file=file)
    command = [build_dir / "logitkit", "generate", "-m", llama, "--threads=1", "--cache-size=1M"]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*command, "--requests", path], **streams) as process:
        for _ in range(count):
            assert process.stdout.readline()
        with Path(f"/proc/{process.pid}/status").open() as status:
            peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
        process.kill()
    return peak


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="needs /proc")
def test_memory_does_not_grow_with_the_lines(build_dir, llama, tmp_path):
    if b"san_init" in (build_dir / "logitkit").read_bytes():
        pytest.skip("a sanitizer keeps what is freed")
    count = 1_000_000 if os.environ.get("LK_FULL") else 30_000
    few, many = (peak_kilobytes(build_dir, llama, tmp_path / "lines", n) for n in (3000, count))
    print(few, many)
    assert many < few + 800
