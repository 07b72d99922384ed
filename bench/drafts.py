"""Times generation with and without drafts, by kind of prompt, beside llama.cpp's n-gram drafts.

The contenders take turns on each prompt, and each has its own engine or server, which is new for
each temperature. Exits 1 if a draft has changed a token. bench/README.md has the method.
"""

import argparse
import contextlib
import importlib
import json
import math
import os
import random
import sys
import time
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import drafters
from drafters import LLAMA, OURS, Request, Run

HERE = Path(__file__).resolve().parent
MODEL, DRAFT_MODEL = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("360M", "135M"))
SETS = ("spec_bench", "extraction", "edits")
KINDS = {  # of Spec-Bench. All others are MT-Bench's, which it counts as one
    "translation": "translation",
    "summarization": "summary",
    "qa": "question",
    "math_reasoning": "maths",
    "rag": "retrieval",
}
BATCH_PROMPT_LENGTH = 600  # in characters; longer prompts would make a batch's run mostly reading
RIVALS = ["none", "auto", "new", "llama", "llama-mod", "llama-short"]

Turn = dict[str, Run]  # by contender


class Prompt(NamedTuple):
    rows: tuple[str, ...]  # of the table, which it counts in
    text: str
    schema: Any = None


def json_lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def spec_bench(workloads: Path) -> list[Prompt]:
    return [
        Prompt(
            ("spec_bench", f"spec_bench: {KINDS.get(each['category'], 'chat')}"), each["turns"][0]
        )
        for each in json_lines(workloads / "spec_bench.jsonl")
    ]


def extraction(workloads: Path) -> list[Prompt]:
    """A document that both sources have is taken once."""
    documents = json_lines(HERE / "extraction/documents.jsonl")
    schemas = {each["prompt"].strip(): each["schema"] for each in documents}
    for path in sorted(workloads.glob("extraction/*.txt")):
        schema = path.with_name(f"{path.stem.split('-')[0]}.json").read_text(encoding="utf-8")
        schemas[path.read_text(encoding="utf-8").strip()] = json.loads(schema)
    return [Prompt(("extraction",), text, schema) for text, schema in schemas.items()]


def edits(_: Path) -> list[Prompt]:
    found = tomllib.loads((HERE / "code_edits.toml").read_text(encoding="utf-8"))["edit"]
    form = "{task} Reply with the whole updated code.\n\n```{language}\n{code}```"
    return [Prompt(("code edit",), form.format(**each)) for each in found]


def read_prompts(args: argparse.Namespace) -> list[Prompt]:
    """Shuffled, so that a run which is cut short has all kinds, and no kind trains the drafters."""
    readers = dict(zip(SETS, (spec_bench, extraction, edits), strict=True))
    prompts = [each for name in args.sets for each in readers[name](args.workloads)[:: args.every]]
    random.Random(0).shuffle(prompts)
    return prompts


def request_for(prompt: Prompt, temperature: float, max_tokens: int, seed: int) -> Request:
    request = {"temperature": temperature, "max_tokens": max_tokens, "seed": seed}
    schema = {} if prompt.schema is None else {"json_schema": prompt.schema}
    return {"messages": [{"role": "user", "content": prompt.text}], **request, **schema}


def gguf(name: str) -> Path:
    """A file, or a model of the hub as llama.cpp converts it to Q4_K_M."""
    if Path(name).is_file():
        return Path(name)
    sys.path.append(str(HERE.parent / "tests/python"))
    return Path(importlib.import_module("llama_tools").hub_gguf(name, "Q4_K_M"))


@contextlib.contextmanager
def contenders(args: argparse.Namespace) -> Iterator[Callable[[str, list[Request]], Run]]:
    model, draft = gguf(args.model), gguf(args.draft) if "model" in args.rivals else None
    with contextlib.ExitStack() as stack:
        program = args.build / "logitkit-draft-worker"
        ours = stack.enter_context(drafters.worker(program, model, args.threads, draft))
        servers = {
            name: stack.enter_context(drafters.server(args.server, model, args.threads, flags))
            for name, flags in LLAMA.items()
            if name in args.rivals
        }

        def run(name: str, batch: list[Request]) -> Run:
            if name in servers:
                return servers[name].run(*batch)
            if len(batch) > 1:  # with the prompts in the cache, all start in the same step
                ours.run(name, [each | {"max_tokens": 1, "draft": "none"} for each in batch])
            return ours.run(name, batch)

        yield run


def take_turns(
    args: argparse.Namespace, batches: list[list[Request]], seconds: float
) -> Iterator[Turn]:
    """The order of the contenders rotates."""
    deadline = time.monotonic() + seconds
    with contenders(args) as run:
        for index, batch in enumerate(batches):
            first = index % len(args.rivals)
            turn = {name: run(name, batch) for name in args.rivals[first:] + args.rivals[:first]}
            if len({str(each.texts) for each in turn.values() if each.texts}) > 1:
                raise SystemExit(f"drafts have changed a token of {json.dumps(batch)}:\n{turn}")
            yield turn
            if time.monotonic() > deadline:
                return


def print_table(title: str, rivals: list[str], rows: dict[str, list[Turn]]) -> None:
    """A row's figures are ratios of sums."""
    ratios = {"auto/none": ["none"], "auto/llama": [name for name in LLAMA if name in rivals]}
    ratios = {k: v for k, v in ratios.items() if v and {"auto", *v} <= {*rivals}}
    print(f"\n{title}: tokens a second (tokens a pass)")
    print(f"{'':24}{'turns':>6}", *(f"{n:>14}" for n in rivals), *(f"{n:>10}" for n in ratios))
    for row, turns in rows.items():
        rates, cells = {}, []
        for name in rivals:
            seconds, tokens, passes = map(sum, zip(*(t[name][:3] for t in turns), strict=True))
            rates[name] = tokens / seconds if tokens else math.nan
            cells.append(f"{rates[name]:7.1f} ({tokens / max(passes, 1):4.2f})")
        gains = (rates["auto"] / max(rates[name] for name in names) for names in ratios.values())
        print(f"{row:24}{len(turns):6}", *cells, *(f"{gain:10.2f}" for gain in gains), flush=True)


def measure(args: argparse.Namespace, temperature: float, seconds: float) -> dict[str, list[Turn]]:
    prompts = read_prompts(args)
    if args.batches:
        prompts = [p for p in prompts if p.schema is None and len(p.text) <= BATCH_PROMPT_LENGTH]
    requests = [request_for(p, temperature, args.tokens, seed) for seed, p in enumerate(prompts)]
    rows = defaultdict(list)
    for size in args.batches:
        batches = [requests[end - size : end] for end in range(size, len(requests) + 1, size)]
        rows[f"batch of {size}"] = list(take_turns(args, batches, seconds / len(args.batches)))
    if args.batches:
        return rows
    for at, turn in enumerate(take_turns(args, [[each] for each in requests], seconds)):
        for row in prompts[at].rows:
            rows[row].append(turn)
    return dict(sorted(rows.items()))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--workloads", type=Path, help="a folder with spec_bench.jsonl and extraction/")
    add("--build", type=Path, default=Path("build"), help="has logitkit-draft-worker")
    add("--server", type=Path, default=HERE.parent / ".peers/llama-server/llama-server")
    add("--model", default=MODEL, help="a GGUF file, or a name on the hub")
    add("--draft", default=DRAFT_MODEL, help='likewise, for the rival "model"')
    add("--threads", type=int, default=os.cpu_count())
    add("--rivals", nargs="+", choices=[*OURS, *LLAMA], help=f"({' '.join(RIVALS)})")
    add("--sets", nargs="+", choices=SETS, default=SETS)
    add("--temperatures", nargs="+", type=float, default=[0, 0.7])
    add("--batches", nargs="+", type=int, default=[], metavar="SIZE", help="such as 4 16 64")
    add("--every", type=int, default=1, metavar="N", help="take every Nth prompt of each set")
    add("--tokens", type=int, default=256, help="the most for each prompt (256)")
    add("--minutes", type=float, default=math.inf, help="start no turn after so long")
    args = parser.parse_args()
    args.rivals = args.rivals or (["none", "auto"] if args.batches else RIVALS)
    if args.batches and LLAMA.keys() & args.rivals:
        parser.error("llama.cpp runs one request at a time, so it does not go with --batches")
    return args


def main() -> None:
    args = parse_arguments()
    if not args.workloads or not (args.workloads / "spec_bench.jsonl").is_file():
        print("drafts: skipped, as WORKLOADS names no folder with spec_bench.jsonl")
        return
    if LLAMA.keys() & args.rivals and not args.server.is_file():
        print(f"llama.cpp: skipped, as there is no {args.server}; run bench/peers.sh llama-server")
        args.rivals = [name for name in args.rivals if name in OURS]
    for temperature in args.temperatures if args.rivals else []:
        rows = measure(args, temperature, 60 * args.minutes / len(args.temperatures))
        print_table(f"Temperature {temperature:g}, {args.threads} threads", args.rivals, rows)


if __name__ == "__main__":
    main()
