"""The function that generate() calls in place of its own loop."""

import contextlib
import inspect
import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import torch
import transformers as hf
from transformers import generation

from .. import _core
from .._guards import Guard
from .._options import as_list
from . import _settings
from ._engine import AllStopped, Engine


def decode(
    model: Any,
    input_ids: torch.Tensor,
    logits_processor: Any,
    stopping_criteria: Any,
    generation_config: Any,
    seed: int | Sequence[int] | torch.Tensor | None = None,
    guard: Guard | Sequence[Guard] | None = None,
    diversity_rate: float = 0.0,
    **model_kwargs: Any,
) -> Any:
    """Greedy decoding, sampling and beam search. Give it to generate() as `custom_generate`.

    These go to generate() beside its own arguments:

    seed: one for all prompts, or one for each. By default they come from PyTorch's generator.
    guard: one or several, which every token must pass.
    diversity_rate: below 0, spreads the beams over more parents.
    """
    config, withheld = generation_config, _withheld_arguments()
    streamer = withheld.get("streamer")
    try:
        guards = list(guard) if isinstance(guard, Sequence) else [guard] if guard else []
        if not all(isinstance(each, Guard) for each in guards):
            raise TypeError(f"guard is {guard!r:.100}; expected a logitkit.Guard, or several")
        _settings.refuse_unsupported(config, withheld, bool(guards))
        options = _seeds(seed, config, len(input_ids) // config.num_beams)
        options["diversity_rate"] = diversity_rate

        engine = Engine(model, input_ids, config, model_kwargs)
        engine.processors, engine.streamer = list(logits_processor), streamer
        with model._optimize_model_for_decode():
            sequences, scores = _run(engine, stopping_criteria, guards, options)
    finally:
        if streamer is not None:
            streamer.end()
    return _output(engine, sequences, scores) if config.return_dict_in_generate else sequences


def _withheld_arguments() -> dict[str, Any]:
    """Those of the calling generate(), which keeps some from a custom loop.

    It has begun to feed its streamer all the same, whose reader would wait for ever.
    """
    code = inspect.unwrap(generation.GenerationMixin.generate).__code__
    frame = inspect.currentframe()
    while frame and frame.f_code is not code:
        frame = frame.f_back
    return dict(frame.f_locals) if frame else {}


def _seeds(seed: Any, config: Any, rows: int) -> dict[str, Any]:
    """The j-th sample of a prompt takes its seed and the stream j."""
    each = config.num_return_sequences if config.num_beams == 1 else 1
    prompts = rows // each
    if seed is None:
        seed = torch.randint(2**63 - 1, (prompts,)) if config.do_sample else 0
    seeds = as_list(seed)
    seeds = (
        [int(value) if isinstance(value, Integral) else -1 for value in seeds]
        if isinstance(seeds, Sequence)
        else [-1]
    )
    if not all(0 <= value < 2**64 - 1 for value in seeds):
        raise ValueError(f"seed is {seed!r:.100}; expected integers from 0 to 2^64 - 2")
    if len(seeds) not in (1, prompts):
        raise ValueError(
            f"there are {len(seeds)} seeds; expected one, or {prompts} for the prompts"
        )
    return {
        "seeds": [seeds[row // each % len(seeds)] for row in range(rows)],
        "streams": [row % each for row in range(rows)],
    }


def _take(items: list[Any], kind: type) -> list[Any]:
    """Removes those of that very type."""
    taken = [item for item in items if type(item) is kind]
    items[:] = [item for item in items if type(item) is not kind]
    return taken


def _run(
    engine: Engine, stopping_criteria: Any, guards: list[Guard], options: dict[str, Any]
) -> tuple[torch.Tensor, torch.Tensor | None]:
    config, criteria = engine.config, list(stopping_criteria)
    max_length = min(each.max_length for each in _take(criteria, hf.MaxLengthCriteria))
    eos = [id for each in _take(criteria, hf.EosTokenCriteria) for id in as_list(each.eos_token_id)]
    engine.criteria = hf.StoppingCriteriaList(criteria)
    given_length = engine.ids.shape[1]
    closing = _take_forced(engine) if guards else []

    # A history of ids is all that logitkit's penalties can read.
    vocab, prompts = engine.logits.shape[1], engine.ids[:: config.num_beams].tolist()
    readable = all(prompt and min(prompt) >= 0 and max(prompt) < vocab for prompt in prompts)
    options |= _take_processors(engine, eos, readable, bool(guards))
    max_tokens = max_length - engine.ids.shape[1] - len(closing)
    if max_tokens < 1:
        raise ValueError("max_new_tokens leaves no room for a guarded text between forced tokens")
    options |= {
        "eos": eos,
        "max_tokens": max_tokens,
        "beams": config.num_beams,
        "normalized": engine.normalizes,
        "has_ends": bool(criteria),
    }
    if config.num_beams > 1:
        options |= {
            "n_best": config.num_return_sequences,
            "length_penalty": config.length_penalty,
            "early_stopping": config.early_stopping,
            "length_offset": engine.ids.shape[1] - given_length,
        }

    found = []
    with contextlib.suppress(AllStopped):
        found = _core.generate(
            engine,
            getattr(engine.place, "device", None),
            engine.place.gpu,
            vocab,
            prompts if readable else [[0]] * len(prompts),
            [each._rule for each in guards],
            options,
        )
    if config.num_beams > 1:
        found = [(at, ids + closing * (ids[-1] not in eos), score) for at, ids, score in found]
        return _table(engine, found, eos)
    # Under a guard a row ends with an EOS, unless it has used up its budget.
    unended = [row for row, ids, _ in found if ids[-1] not in eos and row not in engine.stopped]
    for column in engine.column, {row: id for row in unended for id in closing}:
        if column:
            engine.column = column
            engine.append()
    return engine.ids, None


def _take_forced(engine: Engine) -> list[int]:
    """Forced tokens stand around a guarded text. Feeds the first, and returns the last, if any."""
    for forced in _take(engine.processors, hf.ForcedBOSTokenLogitsProcessor):
        if engine.ids.shape[1] == 1:
            engine.column = dict.fromkeys(range(len(engine.ids)), forced.bos_token_id)
            engine.append()
            engine.advance()
            engine.prompt = engine.ids
    closers = _take(engine.processors, hf.ForcedEOSTokenLogitsProcessor)
    return as_list(closers[-1].eos_token_id)[:1] if closers else []


def _take_processors(
    engine: Engine, eos: list[int], readable: bool, guarded: bool
) -> dict[str, Any]:
    """The options for those that logitkit can do itself. The others stay with the engine."""
    config, processors = engine.config, engine.processors
    options: dict[str, Any] = {"temperature": 1.0 if config.do_sample else 0.0}
    if config.num_beams == 1 and not config.output_scores:
        _take(processors, hf.LogitNormalization)  # it changes no draw
    if guarded and readable:  # only logitkit's own can yield to a guard
        bans = [each for kind in _settings.YIELDING for each in _take(processors, kind)]
        options |= _settings.split(bans, eos, True, False)
        processors += bans
    if not config.output_scores:
        options |= _settings.split(processors, eos, readable, config.do_sample)
    return options


def _table(
    engine: Engine, found: list[tuple[int, list[int], float]], eos: list[int]
) -> tuple[torch.Tensor, torch.Tensor]:
    """Beams, padded as transformers pads them. A place without one has the score minus infinity."""
    each, beams = engine.config.num_return_sequences, engine.config.num_beams
    prompts = engine.prompt[::beams].repeat_interleave(each, dim=0)
    longest = max(len(tokens) for _, tokens, _ in found)
    rows = [[(engine.pad or eos[0]) if eos else -1] * longest for _ in prompts]
    scores = [-math.inf] * len(prompts)
    taken = [0] * (len(prompts) // each)
    for prompt, tokens, score in found:
        row = prompt * each + taken[prompt]
        taken[prompt] += 1
        rows[row][: len(tokens)], scores[row] = tokens, score
    sequences = torch.cat([prompts, torch.tensor(rows, device=prompts.device)], dim=1)
    return sequences, torch.tensor(scores, device=prompts.device)


def _output(engine: Engine, sequences: torch.Tensor, scores: torch.Tensor | None) -> Any:
    fields = {
        "sequences": sequences,
        "scores": engine.scores or None,
        "logits": engine.raw_logits or None,
        "past_key_values": engine.inputs[name] if (name := engine.cache_name) else None,
    }
    if scores is not None:
        fields["sequences_scores"] = scores
    kind = "EncoderDecoder" if engine.model.config.is_encoder_decoder else "DecoderOnly"
    return getattr(generation, f"Generate{'' if scores is None else 'Beam'}{kind}Output")(**fields)
