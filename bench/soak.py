"""Keeps `logitkit serve` under mixed load, with disconnects and malformed requests.

Exits 1 if a good request fails, a seeded one changes its text, or the memory grows.
"""

import argparse
import collections
import contextlib
import http.client
import importlib
import json
import random
import socket
import statistics
import struct
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

from http_load import Body, Server, path_for, post, running

RECURRING = 300  # seeds that come again and again; all others are new
MOST_GROWTH = 1.05  # of the median memory, from the second quarter of the run to the last
HEAD = b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\n"


def good_request(seed: int) -> Body:
    """A new seed also brings a new prompt and a new guard, so the caches keep turning over."""
    draw = random.Random(seed)
    text = f"System {draw.randrange(9)}. " * draw.randrange(12) + f"Question {seed}"
    chat = {"messages": [{"role": "user", "content": text}]}
    value = {"type": "integer", "minimum": 0, "maximum": seed}
    schema = {"type": "object", "properties": {"a": value}, "required": ["a"]}
    tool = {"type": "function", "function": {"name": "f", "parameters": schema}}
    kinds: list[Body] = [
        chat | {"logprobs": True, "top_logprobs": 3},
        chat | {"n": 3, "stop": ["e", str(seed)], "logit_bias": {"97": 2}},
        chat | {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}},
        chat | {"json_schema": schema, "beams": 4, "n": 2, "temperature": 0},
        chat | {"regex": f"[a-z]{{3}}{seed}", "think_tokens": 4, "ban_text": "aa"},
        chat
        | {"tools": [tool], "tool_choice": draw.choice(["auto", "required"]), "max_tokens": 99},
        {"prompt": [text, "b"], "echo": True, "logprobs": 1},
        {"prompt": text, "choices": ["yes", "no", str(seed)], "n_best": 3, "temperature": None},
        {"prompt": text, "grammar": f'root ::= "{seed}" [ab]+', "repetition_penalty": 1.2},
    ]
    usual = {"seed": seed, "temperature": 1, "max_tokens": draw.randrange(40, 80)}
    return usual | draw.choice(kinds)


def texts_of(response: http.client.HTTPResponse, stream: bool) -> dict[int, str]:
    parts = [response.read()]
    if stream:
        *parts, last, _ = parts[0].replace(b"\ndata: ", b"\n").split(b"\n\n")
        if last != b"[DONE]":
            raise ConnectionError(f"a stream ends with {last!r}")
    texts: dict[int, str] = collections.defaultdict(str)
    for part in parts:
        for choice in json.loads(part.removeprefix(b"data: "))["choices"]:
            message = choice.get("message") or choice.get("delta") or {}
            texts[choice["index"]] += choice.get("text") or message.get("content") or ""
            for call in message.get("tool_calls", []):
                texts[choice["index"]] += call["function"]["arguments"]
    return texts


def raw(body: Body) -> bytes:
    data = json.dumps(body).encode()
    head = HEAD.replace(b"/v1/completions", path_for(body).encode())
    return head + b"Content-Length: %d\r\n\r\n" % len(data) + data


class Load:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.counts: collections.Counter[str] = collections.Counter()
        self.texts: dict[int, dict[int, str]] = {}
        self.lock = threading.Lock()

    def ask(self, draw: random.Random, connection: http.client.HTTPConnection) -> None:
        seed = draw.randrange(RECURRING if draw.random() < 0.5 else 10**9)
        stream = draw.random() < 0.5
        texts = texts_of(post(connection, good_request(seed) | {"stream": stream}), stream)
        if not texts or (seed < RECURRING and self.texts.setdefault(seed, texts) != texts):
            raise ValueError(f"seed {seed} gave {texts}, and before {self.texts.get(seed)}")

    def leave(self, draw: random.Random) -> None:
        """At any point of the request or of its reply, with or without a reset."""
        endless = {"max_tokens": 100_000, "eos": [], "stream": draw.random() < 0.5}
        data = raw(good_request(draw.randrange(10**9)) | endless)
        with socket.create_connection(("127.0.0.1", self.server.port)) as client:
            client.sendall(data[: draw.choice([None, None, draw.randrange(len(data))])])
            if draw.random() < 0.5:
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            time.sleep(draw.random() * draw.choice([0, 0.02]))

    def offend(self, draw: random.Random) -> None:
        body = good_request(draw.randrange(10**9))
        text = json.dumps(body).encode()
        cut = text[: draw.randrange(len(text))]
        choices = [
            HEAD + b"Content-Length: %d\r\n\r\n" % len(cut) + cut,
            HEAD + b"Content-Length: 99999999\r\n\r\n" + text,
            HEAD + b"Transfer-Encoding: chunked\r\n\r\n" + text + b"\r\n",
            b"\x16" + draw.randbytes(200) + b"\n",
            raw(
                body | draw.choice([{"top_p": 7}, {"unknown": 1}, {"regex": "(", "choices": None}])
            ),
            raw({"prompt": "a", "json_schema": {"$ref": f"#/{draw.random()}"}}),
            raw({"prompt": "long " * draw.choice([3_000] * 9 + [60_000])}),
        ]
        with socket.create_connection(("127.0.0.1", self.server.port), timeout=600) as client:
            client.sendall(data := draw.choice(choices))
            with http.client.HTTPResponse(client) as response:
                response.begin()
                if response.status not in (400, 413) or "error" not in json.load(response):
                    raise ValueError(f"status {response.status} for {data[:300]!r}")

    def run_client(self, seed: int, pause: float, deadline: float) -> None:
        draw = random.Random(seed)
        with contextlib.closing(self.server.connect()) as connection:
            while time.monotonic() < deadline:
                (kind,) = draw.choices(["good", "left", "malformed"], [6, 2, 2])
                try:
                    if kind == "good":
                        self.ask(draw, connection)
                    else:
                        (self.leave if kind == "left" else self.offend)(draw)
                except (OSError, ValueError, KeyError, http.client.HTTPException) as error:
                    print(f"FAILED, {kind}: {error!r}", flush=True)
                    connection.close()
                    kind = "failed"
                with self.lock:
                    self.counts[kind] += 1
                time.sleep(draw.uniform(0, 2 * pause))


def megabytes(server: Server) -> float:
    status = Path(f"/proc/{server.pid}/status").read_text()
    return int(status.split("VmRSS:")[1].split()[0]) / 1024


def soak(args: argparse.Namespace, server: Server) -> bool:
    load, start, samples = Load(server), time.monotonic(), []
    timing = (args.clients / args.rate, start + 60 * args.minutes)
    clients = [
        threading.Thread(target=load.run_client, args=(seed, *timing), daemon=True)
        for seed in range(args.clients)
    ]
    for client in clients:
        client.start()
    for sample in range(1, 241):
        time.sleep(max(0, start + sample * args.minutes / 4 - time.monotonic()))
        samples.append(megabytes(server))
        if sample % 4 == 0:
            files = len(list(Path(f"/proc/{server.pid}/fd").iterdir()))
            minutes = (time.monotonic() - start) / 60
            with load.lock:
                print(
                    f"{minutes:5.1f} min {samples[-1]:6.1f} MB {files:3} files", dict(load.counts)
                )
            sys.stdout.flush()
    for client in clients:
        client.join()
    early, late = statistics.median(samples[60:120]), statistics.median(samples[180:])
    print(f"{dict(load.counts)}; {early:.1f} MB in the second quarter, {late:.1f} MB in the last")
    return load.counts["good"] > 0 and not load.counts["failed"] and late <= MOST_GROWTH * early


def tiny_model(folder: str) -> Any:
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/python"))
    return importlib.import_module("tiny_models").write_llama(Path(folder), context=2048)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--build", type=Path, default=Path("build"))
    add("--model", help="(a tiny one with random weights, which gets through many requests)")
    add("--minutes", type=float, default=60)
    add("--clients", type=int, default=16)
    add("--rate", type=float, default=20, help="the most requests a second (20)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        model = args.model or tiny_model(folder)
        options = ["-m", model, "--threads=1", "--context=2048"]
        with running([args.build / "logitkit", "serve", *options], {}) as server:
            passed = soak(args, server)
    print("passed" if passed else "FAILED")
    sys.exit(not passed)


if __name__ == "__main__":
    main()
