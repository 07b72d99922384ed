"""Assertions that the tests of the command line share."""

import json
import os
import pty
import subprocess
import time


def json_lines(text, without=("cached", "passes")):
    """Parses strictly: NaN and Infinity are no JSON. `cached` and `passes` differ between runs."""

    def refuse(word):
        raise ValueError(word)

    *lines, rest = text.split("\n")
    assert rest == ""
    objects = [json.loads(line, parse_constant=refuse) for line in lines]
    return [{k: v for k, v in each.items() if k not in without} for each in objects]


def succeeded(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


def generated(cli, model, *args, **more):
    """The objects of a short run on one thread. It must exit with 1 if any is forced, else 0."""
    base = ("generate", "-m", model, "--jsonl", "--threads", 1, "--max-tokens", 12)
    run = cli(*base, *args, **more)
    results = json_lines(run.stdout)
    assert results, run.stderr
    assert not any("error" in result for result in results), run.stderr
    assert run.returncode == any(result["forced"] for result in results), run.stderr
    return results


def on_terminal(program, *args):
    """What a person sees on standard output, if it is short."""
    screen, device = pty.openpty()
    try:
        subprocess.run([program, *map(str, args)], stdout=device, timeout=60, check=True)
        os.write(device, b"\0")
        seen = b""
        while not seen.endswith(b"\0"):
            seen += os.read(screen, 4096)
        return seen[:-1].decode().replace("\r\n", "\n")
    finally:
        os.close(screen)
        os.close(device)


def assert_one_line(result, code, *words):
    """The command printed nothing but one line, on standard error, that has these words."""
    assert (result.returncode, result.stdout) == (code, ""), result.stderr
    assert result.stderr.startswith("logitkit: ")
    assert result.stderr.count("\n") == 1, result.stderr
    for word in words:
        assert word in result.stderr


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
