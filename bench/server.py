"""Times `logitkit serve` beside llama-server, through HTTP, on the same file and cores.

bench/README.md has the method.
"""

import argparse
import contextlib
import itertools
import os
import random
import statistics
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import drafters
from drafts import HERE, MODEL, gguf, json_lines
from http_load import Body, Server, post, running, time_stream

PEERS = HERE.parent / ".peers"
SHARED_TOKENS, OWN_TOKENS = 1000, 32
SHARED_CHARACTERS = 2790  # of the documents; with the instruction, about that many of SmolLM2's
SAMPLING = {"temperature": 0.7, "top_k": 40, "top_p": 0.95, "min_p": 0}
TOPICS = """tides, bread, glaciers, compilers, vaccines, bridges, inflation, bees, chess, volcanoes,
    batteries, maps, sleep, printing, rivers, telescopes, coffee, railways, encryption, forests"""
TASKS = [
    "Explain {} to a child, at length.",
    "Write a long story in which {} play a part.",
    "Give a detailed history of {}.",
    "List ten facts about {}, and explain each.",
    "Write an essay on the future of {}.",
]

LLAMA = {
    "llama": "",
    "llama-unified": "--kv-unified",
    "llama-no-flash": drafters.LLAMA["llama-no-flash"],
    "llama-mod": drafters.LLAMA["llama-mod"],
    "llama-short": drafters.LLAMA["llama-short"],
    "llama-gpu": "--backend-sampling",
}
RIVALS = {
    "cpu": ["logitkit", "llama", "llama-unified", "llama-no-flash", "llama-mod", "llama-short"],
    "cuda": ["logitkit", "llama", "llama-gpu", "llama-unified"],
}


class Result(NamedTuple):
    tokens_a_second: float
    first_token_seconds: float  # the median
    prompt_tokens: float
    cached_tokens: float


def chats(shared: bool) -> Iterator[Body]:
    documents = "\n\n".join(d["prompt"] for d in json_lines(HERE / "extraction/documents.jsonl"))
    text = f"You are a helpful assistant. Earlier requests:\n\n{documents[:SHARED_CHARACTERS]}"
    system = [{"role": "system", "content": text}] if shared else []
    asks = [task.format(topic.strip()) for task in TASKS for topic in TOPICS.split(",")]
    random.Random(0).shuffle(asks)
    for ask in itertools.cycle(asks):
        yield {"messages": [*system, {"role": "user", "content": ask}]}


def random_prompts(shared: bool) -> Iterator[Body]:
    draw = random.Random(0)
    start = draw.choices(range(1000, 40_000), k=SHARED_TOKENS if shared else 0)
    while True:
        yield {"prompt": start + draw.choices(range(1000, 40_000), k=OWN_TOKENS)}


def start(
    args: argparse.Namespace, model: Path, rival: str, clients: int, folder: str
) -> contextlib.AbstractContextManager[Server]:
    if rival == "logitkit":
        ours = ["serve", "-m", model, "--device", args.device, "--threads", args.threads]
        return running([args.build / "logitkit", *ours], {})
    shared = SHARED_TOKENS if clients > 1 else 0
    context = clients * -(-(shared + args.tokens + 100) // 256) * 256
    flags = f"""--threads {args.threads} --parallel {clients} --ctx-size {context} --flash-attn on
        --threads-http {clients + 2} --cache-ram 0 --offline --log-verbosity 1 {LLAMA[rival]}"""
    environment = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
    if args.device == "cuda":
        flags += " --device CUDA0 --gpu-layers all --fit off --ubatch-size 2048"
        plugin = PEERS / "cuda/libggml-cuda.so"
        environment["GGML_BACKEND_PATH"] = os.environ.get("GGML_BACKEND_PATH", str(plugin))
    else:
        flags += " --load-mode none"
    return running(
        [args.server, "--model", model, "--slot-save-path", folder, *flags.split()], environment
    )


def fill_cache(server: Server, rival: str, body: Body, clients: int) -> None:
    """Each slot of llama-server needs its own copy of a prompt, which it is spared reading."""
    with contextlib.closing(server.connect()) as connection:
        post(
            connection, body | {"max_tokens": 1} | ({"id_slot": 0} if rival in LLAMA else {})
        ).read()
        for slot in range(clients if rival in LLAMA else 0):
            path = f"/slots/{slot}?action={'restore' if slot else 'save'}"
            post(connection, {"filename": "slot"}, path).read()


def measure(args: argparse.Namespace, server: Server, rival: str, clients: int) -> Result:
    """A short round comes first, to warm up the kernels of this batch."""
    prompts = (random_prompts if args.random else chats)(clients > 1)
    bodies = (each | SAMPLING | {"seed": seed} for seed, each in enumerate(prompts))
    fill_cache(server, rival, next(bodies), clients)
    with ThreadPoolExecutor(clients) as pool:
        for tokens, count in (4, clients), (args.tokens, max(clients, args.requests)):
            batch = [next(bodies) | {"max_tokens": tokens} for _ in range(count)]
            began = time.monotonic()
            answers = list(pool.map(lambda body: time_stream(server, body), batch))
    return Result(
        sum(a.usage["completion_tokens"] for a in answers) / (time.monotonic() - began),
        statistics.median(a.first_token_seconds for a in answers),
        statistics.mean(a.usage["prompt_tokens"] for a in answers),
        statistics.mean(a.usage["prompt_tokens_details"]["cached_tokens"] for a in answers),
    )


def compare(args: argparse.Namespace, model: Path, clients: int) -> None:
    print(f"\n{clients:3} at once     tokens/s  first token, ms  prompt  of it cached")
    results = {}
    for rival in args.rivals:
        if clients > 1 or "unified" not in rival:
            with (
                TemporaryDirectory() as folder,
                start(args, model, rival, clients, folder) as server,
            ):
                results[rival] = r = measure(args, server, rival, clients)
            figures = f"{r.tokens_a_second:8.1f} {1e3 * r.first_token_seconds:16.1f}"
            print(
                f"{rival:15} {figures} {r.prompt_tokens:7.0f} {r.cached_tokens:13.0f}", flush=True
            )
    peers = [result for rival, result in results.items() if rival in LLAMA]
    if peers and (ours := results.get("logitkit")):
        rate = ours.tokens_a_second / max(each.tokens_a_second for each in peers)
        wait = ours.first_token_seconds / min(each.first_token_seconds for each in peers)
        print(f"{'over its best':15} {rate:8.2f} {wait:16.2f}")


@contextlib.contextmanager
def model_file(args: argparse.Namespace) -> Iterator[Path]:
    if not args.random:
        yield gguf(args.model)
        return
    command = [args.build / "logitkit-random-model", args.random]
    path = Path(subprocess.check_output(command, text=True).strip())
    try:
        yield path
    finally:
        path.unlink()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--build", type=Path, default=Path("build"))
    add("--server", type=Path, default=PEERS / "llama-server/llama-server")
    add("--device", choices=RIVALS, default="cpu")
    add("--model", default=MODEL, help="a GGUF file, or a name on the hub")
    add("--random", metavar="SHAPE", help="random weights in its place: 135M to 8B (on cuda, 8B)")
    add("--threads", type=int, default=os.cpu_count())
    add("--clients", nargs="+", type=int, help="(1 and 16; on cuda 64)")
    add("--requests", type=int, default=6, help="to time, and at least one for each client (6)")
    add("--tokens", type=int, default=128, help="the most for each request (128)")
    add("--rivals", nargs="+", choices=["logitkit", *LLAMA])
    args = parser.parse_args()
    args.rivals = args.rivals or RIVALS[args.device]
    args.clients = args.clients or ([64] if args.device == "cuda" else [1, 16])
    args.random = args.random or ("8B" if args.device == "cuda" and args.model == MODEL else None)
    return args


def main() -> None:
    args = parse_arguments()
    if LLAMA.keys() & args.rivals and not args.server.is_file():
        print(f"llama.cpp: skipped, as there is no {args.server}; run bench/peers.sh llama-server")
        args.rivals = ["logitkit"]
    with model_file(args) as model:
        for clients in args.clients:
            compare(args, model, clients)


if __name__ == "__main__":
    main()
