"""Runs a server of OpenAI's API on the loopback address, and times requests to it."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

Body = dict[str, Any]


class Server(NamedTuple):
    port: int
    pid: int

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)


class Answer(NamedTuple):
    first_token_seconds: float
    usage: dict[str, Any]


def path_for(body: Body) -> str:
    return "/v1/chat/completions" if "messages" in body else "/v1/completions"


def post(
    connection: http.client.HTTPConnection, body: Body, path: str = ""
) -> http.client.HTTPResponse:
    data = json.dumps(body).encode()
    connection.request("POST", path or path_for(body), data, {"Content-Type": "application/json"})
    response = connection.getresponse()
    if response.status != http.HTTPStatus.OK:
        raise ConnectionError(f"status {response.status}: {response.read().decode()}")
    return response


def has_text(line: bytes) -> bool:
    choices = json.loads(line[6:]).get("choices", []) if line.startswith(b"data: {") else []
    return any(each.get("text") or each.get("delta", {}).get("content") for each in choices)


def time_stream(server: Server, body: Body) -> Answer:
    """Parses only the first events and the last, so that the client takes little CPU time."""
    start = time.monotonic()
    with contextlib.closing(server.connect()) as connection:
        usage = {"stream": True, "stream_options": {"include_usage": True}}
        response = post(connection, body | usage)
        while (line := response.readline()) and not has_text(line):
            pass
        first = time.monotonic() - start
        events = (line + response.read()).split(b"data: ")
    if events[-1].strip() != b"[DONE]":
        raise ConnectionError(f"a stream ends with {events[-1][-300:]!r}")
    return Answer(first, json.loads(events[-2])["usage"])


def is_healthy(server: Server) -> bool:
    with contextlib.suppress(OSError), contextlib.closing(server.connect()) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == http.HTTPStatus.OK
    return False


@contextlib.contextmanager
def running(command: Sequence[object], environment: Mapping[str, str]) -> Iterator[Server]:
    """Adds a free --port to the command. The server must exit with 0 after SIGTERM."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        words = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
        child = subprocess.Popen(words, stdout=log, stderr=log, env={**os.environ, **environment})
        server = Server(port, child.pid)
        try:
            while child.poll() is None and not is_healthy(server):
                time.sleep(0.05)
            if child.poll() is None:
                yield server
        finally:
            child.terminate()
            if child.wait():
                log.seek(0)
                raise SystemExit(
                    f"{words[0]} exited with {child.returncode}:\n{log.read()[-2000:]}"
                )
