"""The contenders of translate.py. Each times its own search, on a model that is already loaded."""

import contextlib
import importlib
import json
import multiprocessing
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

BEAMS, TOKENS = 4, 24
CONVERTED = Path(__file__).resolve().parents[1] / ".peers/models"

Batch = list[list[int]]
# Gives the seconds that it took, and each prompt's best TOKENS tokens.
Translator = Callable[[Batch], tuple[float, Batch]]


@contextlib.contextmanager
def ours(worker: Path, folder: Path, threads: int) -> Iterator[Translator]:
    command = [str(part) for part in (worker, folder, threads, BEAMS, TOKENS)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as child:

        def translate(batch: Batch) -> tuple[float, Batch]:
            assert child.stdin is not None
            assert child.stdout is not None
            print(
                *(" ".join(map(str, ids)) for ids in batch), sep=",", file=child.stdin, flush=True
            )
            if not (line := child.stdout.readline()):
                raise SystemExit(f"{worker} has failed")
            seconds, tokens = json.loads(line)
            return seconds, tokens

        yield translate


def transformers_forms(folder: Path) -> dict[str, Translator]:
    """They follow torch.set_num_threads()."""
    torch, transformers = map(importlib.import_module, ["torch", "transformers"])

    def form(dtype: str) -> Translator:
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=dtype)

        def translate(batch: Batch) -> tuple[float, Batch]:
            ids = torch.nn.utils.rnn.pad_sequence([*map(torch.tensor, batch)], batch_first=True)
            start = time.perf_counter()
            with torch.inference_mode():
                out = model.generate(
                    ids,
                    attention_mask=ids != 0,
                    num_beams=BEAMS,
                    min_new_tokens=TOKENS,
                    max_new_tokens=TOKENS,
                )
            return time.perf_counter() - start, out[:, 1:].tolist()

        return translate

    return {dtype: form(dtype) for dtype in ("float32", "bfloat16")}


def convert_for_ctranslate2(name: str, folder: Path) -> Path:
    package = importlib.import_module("ctranslate2")
    target = CONVERTED / f"ctranslate2-{package.__version__}" / name
    if not target.exists():
        partial = target.with_name(f"{name}.part")
        converter = package.converters.TransformersConverter(str(folder))
        converter.convert(str(partial), quantization="int8", force=True)
        partial.rename(target)
    return target


class CTranslate2:
    """It reads its choice of matrix library once, so each form has a process with one of these."""

    engine: Any
    names: list[str]

    @classmethod
    def load(cls, folder: Path, threads: int, environment: dict[str, str]) -> None:
        os.environ.update(environment)
        cls.engine = importlib.import_module("ctranslate2").Translator(
            str(folder), compute_type="int8", intra_threads=threads
        )
        cls.names = json.loads((folder / "shared_vocabulary.json").read_text(encoding="utf-8"))

    @classmethod
    def translate(cls, batch: Batch) -> tuple[float, Batch]:
        source = [[cls.names[token] for token in ids] for ids in batch]
        start = time.perf_counter()
        results = cls.engine.translate_batch(
            source, beam_size=BEAMS, min_decoding_length=TOKENS, max_decoding_length=TOKENS
        )
        seconds = time.perf_counter() - start
        return seconds, [[*map(cls.names.index, result.hypotheses[0])] for result in results]


@contextlib.contextmanager
def ctranslate2_forms(folder: Path, threads: int) -> Iterator[dict[str, Translator]]:
    environments: dict[str, dict[str, str]] = {"int8": {}}
    if os.uname().machine == "x86_64":
        environments = {
            "int8, oneDNN": {"CT2_USE_MKL": "0"},
            "int8, MKL packed": {"CT2_USE_MKL": "1", "CT2_PACKED_GEMM": "1"},
        }
    with contextlib.ExitStack() as stack:

        def form(environment: dict[str, str]) -> Translator:
            spawn = multiprocessing.get_context("spawn")
            pool = ProcessPoolExecutor(1, spawn, CTranslate2.load, (folder, threads, environment))
            stack.enter_context(pool)
            return lambda batch: pool.submit(CTranslate2.translate, batch).result()

        yield {name: form(environment) for name, environment in environments.items()}
