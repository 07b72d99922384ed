"""Starts `logitkit serve` on a free port of the loopback address, and talks to it."""

import http.client
import json
import os
import re
import socket
import subprocess

from conftest import BUILD

HELLO = [{"role": "user", "content": "Hello"}]
ENDLESS = {"prompt": "a", "max_tokens": 200_000, "eos": []}


class Server:
    """A `with` block ends it by SIGTERM, after which it must have said nothing and exit with 0."""

    def __init__(self, model, *args, key=None):
        self.key = key
        device = ("--device", os.environ["LK_DEVICE"]) if "LK_DEVICE" in os.environ else ()
        command = [BUILD / "logitkit", "serve", "-m", model, "--port=0", "--threads=1", *device]
        self.process = subprocess.Popen(
            [*command, *map(str, args)], stderr=subprocess.PIPE, text=True
        )
        said = ""
        while not (found := re.search(r"listening: http://\S+:(\d+)\n", said)):
            said += (line := self.process.stderr.readline())
            assert line, said
        self.port = int(found[1])
        self.url = f"http://127.0.0.1:{self.port}/v1"

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        with self.process:
            self.process.terminate()
            try:
                said = self.process.communicate(timeout=60)[1]
            finally:
                self.process.kill()
        assert kind or (self.process.returncode, said) == (0, "")

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)

    def send(self, path, body=None, headers=None, method=None):
        """The response, whose body is still to be read. Closing it closes the connection."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        key = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        method = method or ("GET" if body is None else "POST")
        connection.request(method, path, data, {"Connection": "close", **key, **(headers or {})})
        return connection.getresponse()

    def call(self, path, body=None, **more):
        with self.send(path, body, **more) as response:
            assert response.getheader("Content-Type") == "application/json"
            return response.status, json.loads(response.read())

    def complete(self, **body):
        status, reply = self.call(path_for(body), body)
        assert status == 200, reply
        return reply

    def events(self, **body):
        with self.send(path_for(body), body | {"stream": True}) as response:
            text = response.read().decode()
        assert response.getheader("Content-Type") == "text/event-stream", text
        *events, done, rest = text.split("\n\n")
        assert (done, rest) == ("data: [DONE]", "")
        return [json.loads(event.removeprefix("data: ")) for event in events]

    def metrics(self):
        with self.send("/metrics") as response:
            lines = response.read().decode().splitlines()
        pairs = (line.removeprefix("logitkit_").split() for line in lines if line[0] != "#")
        return {name: float(value) for name, value in pairs}


def path_for(body):
    return "/v1/chat/completions" if "messages" in body else "/v1/completions"


def raw_request(body):
    data = json.dumps(body).encode()
    head = f"POST {path_for(body)} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(data)}\r\n"
    return head.encode() + b"\r\n" + data


def read_response(connection):
    """The status and the body of a socket's next response."""
    with http.client.HTTPResponse(connection) as response:
        response.begin()
        return response.status, response.read()


def assert_error(answer, status, *words):
    """It has that status, OpenAI's shape, and those words in its message."""
    error = (json.loads(answer[1]) if isinstance(answer[1], bytes) else answer[1]).get("error")
    assert answer[0] == status, answer
    assert set(error) == {"message", "type", "param", "code"}
    for word in words:
        assert word in error["message"]
    return error
