"""Choosing tokens from a batch of logits."""

import operator
from typing import Any, Generic, NamedTuple, TypedDict, Unpack

import numpy as np

from . import _core
from ._options import as_list
from ._placement import AnyArray, Array, Floats, Integers, placement_of


class Settings(TypedDict, total=False):
    """The parameters that each row can have for itself, in the order that the extension takes."""

    seed: "Integers | None"
    temperature: "Floats | None"
    top_k: "Integers | None"
    top_p: "Floats | None"
    min_p: "Floats | None"
    typical_p: "Floats | None"
    repetition_penalty: "Floats | None"
    frequency_penalty: "Floats | None"
    presence_penalty: "Floats | None"
    no_repeat_ngram: "Integers | None"
    prompt_count: "Integers | None"
    position: "Integers | None"
    stream: "Integers | None"


def _check_companions(values: tuple[object, ...], history: object) -> None:
    seed, _, _, _, _, _, repetition, frequency, presence, ngram, _, position, _ = values
    if seed is not None and position is None:
        raise TypeError("seed requires position, or every step would use the same random bits")
    if history is None and not (repetition is frequency is presence is ngram is None):
        raise TypeError("penalties and no_repeat_ngram require history")


def sample(
    logits: Array,
    *,
    temperature: "Floats | None" = None,
    top_k: "Integers | None" = None,
    top_p: "Floats | None" = None,
    min_p: "Floats | None" = None,
    typical_p: "Floats | None" = None,
    seed: "Integers | None" = None,
    position: "Integers | None" = None,
    stream: "Integers | None" = None,
    mask: "AnyArray | None" = None,
    bias: "AnyArray | None" = None,
    history: "AnyArray | None" = None,
    prompt_count: "Integers | None" = None,
    repetition_penalty: "Floats | None" = None,
    frequency_penalty: "Floats | None" = None,
    presence_penalty: "Floats | None" = None,
    no_repeat_ngram: "Integers | None" = None,
    top_k_exact: bool = False,
    ids: "AnyArray | None" = None,
    vocab: int | None = None,
    out: Array | None = None,
    logprobs: Array | None = None,
    kept: Array | None = None,
) -> Array:
    """Returns an int32 token for each row of logits[rows, vocab], or -1 where none is left.

    The logits are float32, float16 or bfloat16, and stay unchanged. A parameter is a scalar or one
    value a row, means what it does in transformers, and is off by default. Temperature 0 is greedy.

    seed: 0 to 2^64 - 2. It needs a `position`, the number of tokens generated so far. `stream`
        tells apart rows that share both. Without a seed each row is random.
    mask: int32 [rows, ceil(vocab / 32)] with the allowed tokens' bits, or one row for all.
    bias: float32 [rows, vocab] to add to the logits, or one row for all.
    history: int32 [rows, n], for the penalties; pad it on the left with -1. The frequency and
        presence penalties skip its first `prompt_count` tokens.
    top_k_exact: of the tokens that tie with the k-th, keep only the lowest ids.
    ids, vocab: the logits are those of these int32 ids, and all other tokens are banned.
    out, logprobs, kept: arrays to fill with the tokens, their float32 log-probabilities, and the
        int32 [rows, n] lowest ids that passed the filters, padded with -1.
    """
    values = (
        seed,
        temperature,
        top_k,
        top_p,
        min_p,
        typical_p,
        repetition_penalty,
        frequency_penalty,
        presence_penalty,
        no_repeat_ngram,
        prompt_count,
        position,
        stream,
    )
    _check_companions(values, history)
    tokens: Array = placement_of(logits).run(
        _core.sample,
        logits,
        values,
        top_k_exact,
        history,
        mask,
        bias,
        ids,
        vocab,
        out,
        logprobs,
        kept,
    )
    return tokens


class Verified(NamedTuple, Generic[Array]):
    tokens: (
        Array  # int32 [rows]: from each sequence's start, its accepted drafts and one more token
    )
    counts: Array  # int32 [sequences]: how many tokens those are. The other rows have -1


def _int32_list(name: str, value: Any) -> Any:
    """Python's integers as an array. The extension judges arrays."""
    if value is None or hasattr(value, "__dlpack__"):
        return value
    try:
        return np.array([operator.index(each) for each in as_list(value)], np.int32)
    except (TypeError, OverflowError):
        raise TypeError(f"{name} is {value!r:.100}; expected integers of 32 bits") from None


def verify(
    logits: Array,
    inputs: Integers,
    starts: "Integers | None" = None,
    *,
    eos: "Integers | None" = None,
    mask: "AnyArray | None" = None,
    bias: "AnyArray | None" = None,
    history: "AnyArray | None" = None,
    top_k_exact: bool = False,
    ids: "AnyArray | None" = None,
    vocab: int | None = None,
    logprobs: Array | None = None,
    **settings: Unpack[Settings],
) -> Verified[Array]:
    """Verifies drafts: returns the tokens that one call of sample() for each would have chosen.

    inputs: int32 [rows], the token that gave each row of logits[rows, vocab]. A sequence has its
        last token and then its drafts.
    starts: int32 [sequences + 1]: each sequence's first row, then the end of the last. Later rows
        are padding. By default all rows are one sequence.
    eos: the ids that end a sequence.

    The rest is as in sample(). `mask`, `bias`, `ids` and `logprobs` go by row. `history` and the
    settings go by sequence, and are those of its first row: each draft adds itself to the history,
    and 1 to the position. In a CUDA graph, `inputs`, `starts` and `eos` are tensors on the GPU.
    """
    for name in settings.keys() - Settings.__annotations__.keys():
        raise TypeError(f"verify() got an unexpected keyword argument {name!r}")
    values = tuple(map(settings.get, Settings.__annotations__))
    _check_companions(values, history)
    lists = (
        _int32_list("inputs", inputs),
        _int32_list("starts", [0, len(logits)] if starts is None else starts),
        _int32_list("eos", eos),
    )
    rest = values, top_k_exact, history, mask, bias, ids, vocab, logprobs
    return Verified(*placement_of(logits).run(_core.verify, logits, *lists, *rest))


class TopK(NamedTuple, Generic[Array]):
    ids: Array  # int32 [rows, k], best first and the lower id among equals; then -1
    values: Array  # float32 [rows, k]; then minus infinity
    best_raw: Array  # int32 [rows]: the best token without the mask


def top_k(
    logits: Array, k: int = 16, *, mask: "AnyArray | None" = None, bias: "AnyArray | None" = None
) -> TopK[Array]:
    """Each row's best k allowed tokens, up to 1,024. The arguments are as in sample()."""
    return TopK(*placement_of(logits).run(_core.top_k, logits, k, mask, bias))
