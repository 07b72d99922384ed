"""Times sampling on CUDA as an engine calls it, beside FlashInfer's cake_sampling and vLLM.

Each call follows a kernel that writes its logits, whose own time is taken off, and has parameters
for each row. The worst ratios are printed first. Exits 1 if logitkit's tokens are not the CPU's, or
a peer draws a token that the filters drop. `make bench-samplers` sets up the peers and runs this.
"""

import argparse
import functools
import json
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import cake
import logitkit
import torch
import vllm_sampler

PEERS = Path(__file__).resolve().parents[2] / ".peers"
VOCAB, BATCHES, CAKE_MAX_K = 128256, (1, 8, 64, 256), 1024
ROUNDS, SLOW_US = 7, 3000


class Case(NamedTuple):
    name: str
    rows: str
    settings: dict[str, float]
    history: int = 0


def top_k_top_p(top_k: int) -> dict[str, float]:
    return {"temperature": 0.8, "top_k": top_k, "top_p": 0.9}


PENALTIES = {"repetition_penalty": 1.1, "frequency_penalty": 0.1, "presence_penalty": 0.1}
FILTERS = {"top-p": {"top_p": 0.9}, "min-p": {"min_p": 0.05}, "typical-p": {"typical_p": 0.9}}
CASES = [  # the first is the usual case
    *(Case(f"top-{k}+top-p", "peaked", top_k_top_p(k)) for k in (50, 200, 1000, 5000)),
    Case("top-1000", "flat", {"temperature": 0.8, "top_k": 1000}),
    Case("greedy", "peaked", {"temperature": 0}),
    Case("temperature", "peaked", {"temperature": 0.8}),
    *(
        Case(name, rows, {"temperature": 1, **settings})
        for name, settings in FILTERS.items()
        for rows in ("peaked", "flat")
    ),
    Case("top-p", "rounded", {"temperature": 1, "top_p": 0.9}),
    *(Case("top-50+top-p", rows, top_k_top_p(50)) for rows in ("ties", "equal", "masked")),
    *(Case(f"penalties-{n}", "peaked", top_k_top_p(50) | PENALTIES, n) for n in (64, 4096, 32768)),
]

Step = Callable[[int], Any]


def make_rows(kind: str, count: int) -> torch.Tensor:
    """As in rows.c: normal noise, and in peaked rows a Zipf head of 1,000 tokens."""
    noise = 2 * torch.randn(count, VOCAB, device="cuda")
    if kind == "peaked":
        head = torch.rand(count, VOCAB, device="cuda").topk(1000).indices
        zipf = 17 - 1.5 * torch.arange(1, 1001, device="cuda").log()
        return noise.scatter(1, head, zipf.expand(count, -1))
    if kind == "masked":
        return noise.masked_fill(noise < noise.topk(5).values[:, -1:], -1e9)
    if kind == "rounded":
        return noise.bfloat16().float()
    return noise.clamp(**{"flat": {"max": 99}, "ties": {"max": 2}, "equal": {"min": 99}}[kind])


def row_parameters(case: Case, count: int) -> dict[str, Any]:
    each = {
        name: torch.full(
            (count,), value, dtype=torch.int32 if name == "top_k" else torch.float32, device="cuda"
        )
        for name, value in case.settings.items()
    }
    if case.history:
        shape = count, case.history
        each["history"] = torch.randint(VOCAB, shape, dtype=torch.int32, device="cuda")
    return each | {"seed": torch.arange(count, device="cuda")}


def steps_of(
    case: Case, given: torch.Tensor, each: dict[str, Any], peers: dict[str, Any]
) -> dict[str, Step]:
    """Steps that write a batch, and return its tokens at a position. The first only writes."""
    count, batch = len(given), torch.empty_like(given)
    rows = torch.arange(count, dtype=torch.int32, device="cuda")
    tokens = torch.empty_like(rows)
    positions = torch.arange(calls_for(count), device="cuda")[:, None].repeat(1, count)

    def write(values: torch.Tensor) -> torch.Tensor:
        return torch.mul(values, 1, out=batch)

    steps: dict[str, Step] = {
        "write": lambda _: write(given),
        "logitkit": lambda i: logitkit.sample(
            write(given), position=positions[i], out=tokens, **each
        ),
    }
    if "vLLM" in peers and not case.history and "typical_p" not in each:
        steps["vLLM"] = lambda i: peers["vLLM"](write(given), rows, positions[i], each)
    top_k = int(case.settings.get("top_k", 0))
    if "cake" in peers and not case.history and 0 < top_k <= CAKE_MAX_K:
        probabilities = (given / case.settings["temperature"]).softmax(1)
        top_ps = each.get("top_p", torch.ones(count, device="cuda"))

        def cake_step(i: int) -> torch.Tensor:
            random = {"philox_seed": 1, "philox_offset": 32 * count * i}
            peers["cake"](
                write(probabilities), each["top_k"], top_ps, top_k_max=top_k, out=tokens, **random
            )
            return tokens

        steps["cake"] = cake_step
    return steps


def is_kept(case: Case, given: torch.Tensor, tokens: torch.Tensor) -> bool:
    """Ties are given the benefit of the doubt, as are the roundings of float32."""
    own = given.gather(1, tokens.long()[:, None])
    top_k, temperature = int(case.settings.get("top_k", VOCAB)), case.settings["temperature"]
    if not temperature:
        return bool((given <= own).all())
    weights = ((given - given.amax(1, keepdim=True)) / temperature).exp()
    weights *= given >= given.topk(top_k).values[:, -1:] if top_k < VOCAB else 1
    before = (weights * (given > own)).sum(1) / weights.sum(1)
    heavy = weights.gather(1, tokens.long()[:, None])[:, 0] > case.settings.get("min_p", 0) * 0.999
    return bool((heavy & (before < case.settings.get("top_p", 1) + 1e-3)).all())


def is_right(name: str, step: Step, case: Case, given: torch.Tensor, each: dict[str, Any]) -> bool:
    if name != "logitkit":
        return all(is_kept(case, given, step(position)) for position in range(2))
    on_cpu = {key: values[:8].cpu() for key, values in each.items()}
    return bool(step(0)[:8].cpu().equal(logitkit.sample(given[:8].cpu(), position=0, **on_cpu)))


def calls_for(rows: int) -> int:
    return 32 if rows <= 8 else 8


def elapsed_us(work: Callable[[], object]) -> float:
    """Of the second of two runs."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    work()
    start.record()
    work()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1e3


def medians_us(steps: dict[str, Step], calls: int) -> dict[str, float]:
    """Graphs of the steps take turns. A step that takes milliseconds is timed once, without one."""
    times = {name: [elapsed_us(functools.partial(step, 0))] for name, step in steps.items()}
    graphs = {name: torch.cuda.CUDAGraph() for name in steps if times[name][0] < SLOW_US}
    with torch.cuda.stream(torch.cuda.Stream()):
        for name, graph in graphs.items():
            times[name] = []
            graph.capture_begin()
            for position in range(calls):
                steps[name](position)
            graph.capture_end()
    for _ in range(ROUNDS):
        for name, graph in graphs.items():
            times[name].append(elapsed_us(graph.replay) / calls)
    return {name: statistics.median(taken) for name, taken in times.items()}


def cake_shapes() -> list[tuple[int, int, int]]:
    top_ks = sorted({int(case.settings.get("top_k", 0)) for case in CASES})
    return [(rows, VOCAB, k) for k in top_ks if 0 < k <= CAKE_MAX_K for rows in BATCHES]


def load_peers() -> dict[str, Any]:
    peers = {}
    if source := next(PEERS.glob("source/flashinfer-python-*/flashinfer/cake_sampling.py"), None):
        capability = torch.cuda.get_device_capability()
        peers["cake"] = cake.load(source.parent, PEERS / "cuda", capability, cake_shapes())
    if source := next(PEERS.glob("source/vllm-*/vllm"), None):
        peers["vLLM"] = vllm_sampler.Sampler(source)
    for name in sorted({"cake", "vLLM"} - set(peers)):
        print(f"{name}: SKIPPED; `bench/peers.sh cake vllm` unpacks it")
    return peers


def report(results: dict[tuple[str, int], dict[str, float]]) -> None:
    usual = next(iter(results))[0]

    def print_worst(heading: str, base: Callable[[dict[str, float], int], float | None]) -> None:
        ratios = [
            (times["logitkit"] / us, f"{name}/rows={rows}")
            for (name, rows), times in results.items()
            if (us := base(times, rows))
        ]
        print(f"\nThe worst of our times over {heading}")
        for ratio, name in sorted(ratios, reverse=True)[:10]:
            print(f"{ratio:6.2f}  {name}")

    print_worst("the best peer's", lambda times, _: best_peer(times)[1])
    print_worst(f"that of {usual}", lambda _, rows: results[usual, rows]["logitkit"])
    print(f"\n{'Microseconds a call, by rows':36}", *(f"{rows:7}" for rows in BATCHES))
    for name in dict.fromkeys(name for name, _ in results):
        for sampler in results[name, BATCHES[0]]:
            figures = (f"{results[name, rows][sampler]:7.1f}" for rows in BATCHES)
            print(f"{name if sampler == 'logitkit' else '':27} {sampler:8}", *figures)


def best_peer(times: dict[str, float]) -> tuple[str | None, float | None]:
    peers = [name for name in times if name != "logitkit"]
    return (name := min(peers, key=times.__getitem__), times[name]) if peers else (None, None)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, default=Path("build/samplers.json"))
    path, peers = parser.parse_args().json, load_peers()
    torch.manual_seed(1)
    print(torch.cuda.get_device_name())
    results = {}
    for case in CASES:
        most = make_rows(case.rows, max(BATCHES))
        for rows in BATCHES:
            name, given, each = f"{case.name}/{case.rows}", most[:rows], row_parameters(case, rows)
            steps = steps_of(case, given, each, peers)
            for sampler in list(steps)[1:]:
                if not is_right(sampler, steps[sampler], case, given, each):
                    print(f"{name}/rows={rows}: {sampler} draws a wrong token")
                    return 1
            times = medians_us(steps, calls_for(rows))
            write_us = times.pop("write")
            results[name, rows] = {key: round(us - write_us, 2) for key, us in times.items()}
    report(results)
    cases = [
        {"name": f"samplers/{name}/rows={rows}", "device": "cuda", "ours_us": times["logitkit"]}
        | dict(zip(("peer", "peer_us"), best_peer(times), strict=True), floor_us=None)
        for (name, rows), times in results.items()
    ]
    path.write_text(json.dumps(cases, indent=2) + "\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
