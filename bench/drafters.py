"""The contenders of drafts.py. Each times its own generation, from its first token to its last."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

Request = dict[str, Any]  # as in a line of --requests


class Run(NamedTuple):
    seconds: float
    tokens: int
    passes: int
    texts: list[list[int]] | None = None  # ours


class Form(NamedTuple):
    """A way to run logitkit."""

    draft: str = "auto"
    cost: float = 0  # lk_engine_params.draft_cost
    with_model: bool = False
    forgets: bool = False  # has a new engine for each request


OURS = {
    "none": Form(draft="none"),
    "auto": Form(),
    "new": Form(forgets=True),
    "model": Form(with_model=True),
    "gpu-policy": Form(cost=0.035),
}

# Its default n-grams are long, and suit a GPU, so there is also a short form.
LLAMA = {
    "llama": "",
    "llama-no-flash": "--flash-attn off",
    "llama-mod": "--spec-default",
    "llama-simple": "--spec-type ngram-simple",
    "llama-short": "--spec-type ngram-simple "
    "--spec-ngram-simple-size-n 3 --spec-ngram-simple-size-m 7",
    "llama-map": "--spec-type ngram-map-k4v",
    "llama-cache": "--spec-type ngram-cache",
}


class Worker:
    """logitkit-draft-worker, with an engine for each form."""

    def __init__(self, child: "subprocess.Popen[str]") -> None:
        assert child.stdin is not None
        assert child.stdout is not None
        self._input, self._output = child.stdin, child.stdout
        self._opened: set[str] = set()

    def run(self, name: str, requests: Sequence[Request]) -> Run:
        form, engine = OURS[name], list(OURS).index(name)
        if form.forgets or name not in self._opened:
            print("open", engine, form.cost, int(form.with_model), file=self._input)
            self._opened.add(name)
        lines = [json.dumps({"draft": form.draft} | request) for request in requests]
        print(f"run {engine} {len(lines)}", *lines, sep="\n", file=self._input, flush=True)
        if not (line := self._output.readline()):
            raise SystemExit("logitkit-draft-worker has failed")
        return Run(*json.loads(line))


@contextlib.contextmanager
def worker(program: Path, model: Path, threads: int, draft: Path | None) -> Iterator[Worker]:
    command = [str(part) for part in (program, model, threads, draft) if part is not None]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as child:
        yield Worker(child)


class Server:
    """llama-server, behind a Unix socket."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def ask(self, route: str, body: Request | None = None) -> Any:
        with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.connect(str(self._path))
            connection.request("POST" if body else "GET", route, json.dumps(body) if body else None)
            response = connection.getresponse()
            if response.status != http.HTTPStatus.OK:
                raise ConnectionError(f"llama-server says {response.read().decode()}")
            return json.load(response)

    def run(self, request: Request) -> Run:
        """The first token comes with the prompt's pass, before the server's clock starts."""
        body = self.ask("/apply-template", {"messages": request["messages"]})
        body |= {
            key: request[key] for key in request.keys() & {"temperature", "json_schema", "seed"}
        }
        body |= {"n_predict": request["max_tokens"], "top_k": 1}
        body["samplers"] = ["temperature" if request["temperature"] else "top_k"]
        timings = self.ask("/completion", body)["timings"]
        tokens = timings["predicted_n"] - 1
        return Run(
            timings["predicted_ms"] / 1e3, tokens, tokens - timings.get("draft_n_accepted", 0)
        )


@contextlib.contextmanager
def server(program: Path, model: Path, threads: int, flags: str) -> Iterator[Server]:
    """With flash attention, and its weights in huge pages."""
    with tempfile.TemporaryDirectory() as folder:
        path, log = Path(folder, "llama.sock"), Path(folder, "log")
        fixed = f"--threads {threads} --parallel 1 --ctx-size 4096 --load-mode none --flash-attn on"
        command = [program, "--model", model, "--host", path, "--offline", "--cache-ram", "0"]
        environment = os.environ | {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
        with log.open("w") as file:
            child = subprocess.Popen(
                [*map(str, command), *fixed.split(), *flags.split()],
                stdout=file,
                stderr=file,
                env=environment,
            )
        try:
            while child.poll() is None:
                with contextlib.suppress(OSError):
                    Server(path).ask("/health")
                    break
                time.sleep(0.1)
            else:
                raise SystemExit(f"llama-server has failed:\n{log.read_text()[-2000:]}")
            yield Server(path)
        finally:
            child.terminate()
            child.wait()
