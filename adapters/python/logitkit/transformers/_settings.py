"""Turns what generate() has prepared into logitkit's options."""

import math
from collections.abc import Callable
from typing import Any

import transformers as hf

from .._guards import Guard

# Settings that ask for another kind of decoding, with the value that does not.
OTHER_LOOPS = {
    "assistant_early_exit": None,
    "constraints": None,
    "dola_layers": None,
    "force_words_ids": None,
    "low_memory": False,
    "num_beam_groups": 1,
    "output_attentions": False,
    "output_hidden_states": False,
    "penalty_alpha": 0,
    "prompt_lookup_num_tokens": None,
    "use_mtp": False,
}
# These come after the filters or are filters themselves, so a guard's mask would come too late.
UNGUARDED = ("top_h", "epsilon_cutoff", "eta_cutoff", "watermarking_config", "output_scores")

Options = dict[str, Any]


def refuse_unsupported(
    config: Any, arguments: dict[str, Any], guards: list[Guard], diversity_rate: float
) -> None:
    for name in "assistant_model", "synced_gpus":
        if arguments.get(name):
            raise ValueError(f"logitkit's loop does not support {name}")
    for name, harmless in OTHER_LOOPS.items():
        if getattr(config, name, None) not in (None, harmless):
            raise ValueError(f"logitkit's loop does not support {name}={getattr(config, name)!r}")
    if config.do_sample and config.num_beams > 1:
        raise ValueError("logitkit's loop does not support do_sample=True with num_beams above 1")
    if arguments.get("streamer") is not None and config.num_beams > 1:
        raise ValueError("logitkit's loop does not support a streamer with num_beams above 1")
    if diversity_rate and config.num_beams == 1:
        raise ValueError("diversity_rate needs num_beams above 1")
    if config.stop_strings and any(guard._matches for guard in guards):
        raise ValueError("stop_strings could cut a guarded text short; set it to None")
    for name in UNGUARDED:
        if guards and config.do_sample and getattr(config, name, None):
            raise ValueError(f"logitkit's loop does not support {name} when sampling under a guard")


def ranking(
    config: Any, arguments: dict[str, Any], guards: list[Guard], diversity_rate: float
) -> dict[str, Any]:
    """How a search ranks its results. Under a guard, what is not given is as in lk_complete()."""
    given = arguments["given"]
    penalty, stopping = (
        given.get(name, getattr(given.get("generation_config"), name, None))
        for name in ("length_penalty", "early_stopping")
    )
    on_text = any(guard._matches for guard in guards)
    lists_values = config.num_return_sequences > 1 and any(
        "json_schema" in guard._options for guard in guards
    )
    return {
        "length_penalty": 0.0 if on_text and penalty is None else config.length_penalty,
        "diversity_rate": diversity_rate,
        "greedy_first": lists_values and penalty is stopping is None and not diversity_rate,
    }


def banned_ids(processors: list[Any]) -> set[int]:
    """The tokens that these ban at every step."""
    banned: set[int] = set()
    for p in processors:
        if type(p) is hf.SuppressTokensLogitsProcessor:
            banned.update(p.suppress_tokens.tolist())
        elif isinstance(p, hf.SequenceBiasLogitsProcessor):  # as bad words are
            never = [ids for ids, bias in _sequences(p).items() if bias == -math.inf]
            banned.update(ids[0] for ids in never if len(ids) == 1)
    return banned


def _filter(name: str, attribute: str) -> Callable[[Any, list[int]], Options | None]:
    def translate(p: Any, _: list[int]) -> Options | None:
        plain = getattr(p, "min_tokens_to_keep", 1) == 1
        plain &= getattr(p, "filter_value", -math.inf) == -math.inf
        return {name: getattr(p, attribute)} if plain else None

    return translate


def _min_length(p: Any, eos: list[int], name: str, length: int) -> Options | None:
    return {name: length} if p.eos_token_id.flatten().tolist() == eos else None


def _sequences(p: Any) -> dict[tuple[int, ...], float]:
    given = p.sequence_bias
    return {tuple(ids): bias for ids, bias in (given.items() if isinstance(given, dict) else given)}


# The processors that logitkit has too, in the order in which both apply them. Each yields its
# options, given the EOS ids, or None if it is set up in a way that logitkit lacks. A width is a
# length with the padding.
PENALTIES: dict[type, Callable[[Any, list[int]], Options | None]] = {
    hf.SequenceBiasLogitsProcessor: lambda p, _: {
        "biased": list(_sequences(p)),
        "biases": list(_sequences(p).values()),
    },
    hf.RepetitionPenaltyLogitsProcessor: lambda p, _: (
        None if p.prompt_ignore_length else {"repetition_penalty": p.penalty}
    ),
    hf.NoRepeatNGramLogitsProcessor: lambda p, _: {"no_repeat_ngram": p.ngram_size},
    hf.NoBadWordsLogitsProcessor: lambda p, eos: (
        None if any((id,) in _sequences(p) for id in eos) else {"banned": list(_sequences(p))}
    ),
    hf.MinLengthLogitsProcessor: lambda p, eos: _min_length(p, eos, "min_length", p.min_length),
    hf.MinNewTokensLengthLogitsProcessor: lambda p, eos: _min_length(
        p, eos, "min_width", p.prompt_length_to_skip + p.min_new_tokens
    ),
}
YIELDING = (
    hf.NoRepeatNGramLogitsProcessor,
    hf.MinLengthLogitsProcessor,
    hf.MinNewTokensLengthLogitsProcessor,
)
FILTERS = {
    hf.TemperatureLogitsWarper: _filter("temperature", "temperature"),
    hf.TopKLogitsWarper: _filter("top_k", "top_k"),
    hf.TopPLogitsWarper: _filter("top_p", "top_p"),
    hf.MinPLogitsWarper: _filter("min_p", "min_p"),
    hf.TypicalLogitsWarper: _filter("typical_p", "mass"),
}


def split(processors: list[Any], eos: list[int], penalties: bool, filters: bool) -> Options:
    """Takes from the end of the list all that logitkit can do itself, and returns its options.

    What stays runs in PyTorch, before logitkit, so the order is always that of the list.
    """
    known = (PENALTIES if penalties else {}) | (FILTERS if filters else {})
    order = list(known)
    options: Options = {}
    while processors and (kind := type(processors[-1])) in order:
        if (own := known[kind](processors[-1], eos)) is None:
            break
        options |= own
        del order[order.index(kind) :], processors[-1]
    return options
