"""Assertions that the tests of the command line share."""

import json
import time


def json_lines(text):
    """Parses strictly: NaN and Infinity are no JSON."""

    def refuse(word):
        raise ValueError(word)

    *lines, rest = text.split("\n")
    assert rest == ""
    return [json.loads(line, parse_constant=refuse) for line in lines]


def succeeded(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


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
