from collections.abc import Callable, Sequence
from typing import Any, Protocol

from ._placement import Placement

version: str

class Device:
    def __init__(self, name: str, threads: int, /) -> None: ...

def sample(
    placement: Placement,
    logits: object,
    values: tuple[object, ...],
    top_k_exact: bool,
    history: object,
    mask: object,
    bias: object,
    ids: object,
    vocab: int | None,
    out: object,
    logprobs: object,
    kept: object,
    /,
) -> Any: ...
def verify(
    placement: Placement,
    logits: object,
    inputs: object,
    starts: object,
    eos: object,
    values: tuple[object, ...],
    top_k_exact: bool,
    history: object,
    mask: object,
    bias: object,
    ids: object,
    vocab: int | None,
    logprobs: object,
    /,
) -> tuple[Any, Any]: ...
def top_k(placement: Placement, logits: object, k: int, mask: object, bias: object, /) -> Any: ...

class BeamSearch:
    def __init__(self, options: dict[str, Any], /) -> None: ...
    def step(self, placement: Placement, logits: object, mask: object, bias: object, /) -> Any: ...
    def results(self, placement: Placement, /) -> list[list[Any]]: ...

class GateUp:
    def __init__(
        self, device: Device, gpu: int, gate: object, up: object, options: dict[str, Any], /
    ) -> None: ...
    def run(self, placement: Placement, x: object, out: object, /) -> Any: ...

class Vocabulary:
    def __init__(self, pieces: Sequence[bytes], drops_space: bool, /) -> None: ...

class Guard: ...

def text_guard(vocabulary: Vocabulary, options: dict[str, Any], /) -> Guard: ...
def composed_guard(
    vocabulary: Vocabulary, guard: Guard | None, options: dict[str, Any], /
) -> Guard: ...
def list_guard(ids: Sequence[int], allow: bool, /) -> Guard: ...

class Engine(Protocol):
    """A model that has read its prompts. These are the callbacks of decoder.h and generate.h."""

    def step(self, rows: list[int], tokens: list[int]) -> object: ...
    def reorder(self, rows: list[int], parents: list[int]) -> None: ...
    def take(self, row: int, token: int, forced: bool) -> bool: ...
    def ends(self, prompt: int, tokens: list[int]) -> bool: ...

def generate(
    engine: Engine,
    device: Device | None,
    gpu: int,
    vocab: int,
    prompts: list[list[int]],
    guards: list[Guard],
    options: dict[str, Any],
    /,
) -> list[tuple[int, int, list[int], float, bool]]: ...

class Options:
    def takes_list(self, name: str, /) -> bool: ...
    def set(self, name: str, value: object, /) -> None: ...
    def check(self) -> None: ...

class Model:
    def __init__(self, device: Device, name: bytes, options: dict[str, Any], /) -> None: ...
    def today(self) -> str | None: ...
    def check_tokenizer(self) -> None: ...
    def has_encoder(self) -> bool: ...
    def encode(self, text: bytes, flags: int, /) -> list[int]: ...
    def encode_after(self, before: str, text: str, /) -> list[int]: ...
    def encode_request(self, json: bytes, options: Options, /) -> list[int]: ...
    def decode(self, ids: Sequence[int], /) -> str: ...
    def generate(
        self,
        requests: list[tuple[int, bytes, bool, list[int]]],
        options: Options,
        fields: dict[str, str],
        date: str | None,
        on_piece: Callable[[str, int, int, bool], object] | None,
        cancelled: Callable[[], bool],
        results: list[dict[str, Any]],
        /,
    ) -> None: ...
