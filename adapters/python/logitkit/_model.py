"""The runtime: what the command line's `generate` does."""

import datetime
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict, Unpack

from . import _core
from ._guards import ForcedError
from ._options import (
    PRECISIONS,
    EarlyStopping,
    Precision,
    Schema,
    as_list,
    number_of,
    schema_text,
    seed_for_each,
)

Messages: TypeAlias = Sequence[Mapping[str, str]]  # each has a "role" and a "content"
Prompt: TypeAlias = str | Messages | Sequence[int]
Date: TypeAlias = str | datetime.date


class Options(TypedDict, total=False):
    """The command line's options, with its defaults. None is the same as leaving one out."""

    chat: bool
    system: str | None
    date: Date | None
    max_tokens: int | None
    min_tokens: int | None
    eos: int | Sequence[int] | None
    stop: str | Sequence[str] | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    typical_p: float | None
    samples: int | None
    seed: int | Sequence[int] | None
    beams: int | None
    n_best: int | None
    length_penalty: float | None
    early_stopping: EarlyStopping | None
    diversity_rate: float | None
    allow_ids: Sequence[int] | None
    ban_ids: Sequence[int] | None
    ban_text: str | Sequence[str] | None
    choices: Sequence[str] | None
    regex: str | None
    grammar: str | None
    json_schema: Schema | None
    json_spaces: int | None
    json_depth: int | None
    json_keys: Literal["declared", "any"] | None
    think_tokens: int | None
    think_end: str | None
    guard_after: str | None
    repetition_penalty: float | None
    frequency_penalty: float | None
    presence_penalty: float | None
    penalty_window: int | None
    no_repeat_ngram: int | None
    window: int | None
    draft: Literal["auto", "none"] | None
    ignore_settings: str | Sequence[str] | None


class Result(NamedTuple):
    """The fields of the command line's --jsonl."""

    prompt: int
    rank: int  # among that prompt's results
    text: str
    tokens: list[int]
    logprobs: list[float]
    score: float
    total: float
    finish: Literal["eos", "length", "stop", "error"]
    seed: int
    probability: float | None
    error: str | None
    forced: bool = False  # the guard had to close it, so its content may be cut or invented
    date: str | None = None  # that of its chat, if one was given or the chat holds today's
    cached: int = 0  # tokens of its prompt that were not read again
    passes: int = 0  # forward passes that gave it tokens

    def __eq__(self, other: object) -> bool:
        """`cached` and `passes` tell how a result was reached, and are no part of it."""
        return isinstance(other, tuple) and self[:-2] == other[:-2]

    def __ne__(self, other: object) -> bool:
        return not self == other


def _checked(options: Options) -> _core.Options:
    """Passes the options to the library, but for those on prompts, which _run() reads."""
    checked = _core.Options()
    given: dict[str, Any] = dict(options)
    for name in sorted(given.keys() - {"chat", "system", "date", "seed"}):
        value = as_list(given[name]) if checked.takes_list(name) else given[name]
        if value is not None:
            checked.set(name, schema_text(value) if name == "json_schema" else value)
    checked.check()
    return checked


def _is_messages(prompt: Any) -> bool:
    return isinstance(prompt, Sequence) and len(prompt) > 0 and isinstance(prompt[0], Mapping)


def _is_chat(prompts: list[Any], options: Options) -> bool:
    asked = bool(options.get("chat")) or options.get("system") is not None
    chat = asked or any(map(_is_messages, prompts))
    if chat and not all(isinstance(item, str) or _is_messages(item) for item in prompts):
        raise ValueError("chat and system apply to text, not to ids")
    if chat and not asked and not all(map(_is_messages, prompts)):
        raise ValueError("a text beside conversations needs chat=True")
    return chat


def _turns_of(messages: Messages) -> list[tuple[str, str]]:
    for each in messages:
        fits = isinstance(each, Mapping) and each.keys() == {"role", "content"}
        if not fits or not all(isinstance(value, str) for value in each.values()):
            raise TypeError(
                f"a prompt has the message {each!r:.50}; expected a role and a content, each a str"
            )
    return [(each["role"], each["content"]) for each in messages]


def _batch_of(prompts: Any) -> list[Any]:
    """One prompt or several, as a list."""
    if isinstance(prompts, bytes | bytearray):
        raise TypeError("the prompt is bytes; expected a str, messages or token ids")
    items = list(as_list(prompts))
    are_ids = items and hasattr(items[0], "__index__") and not hasattr(items[0], "__len__")
    if are_ids or _is_messages(items):
        items = [items]
    for index, item in enumerate(items):
        if isinstance(item, bytes | bytearray | dict) or not hasattr(item, "__len__"):
            raise TypeError(
                f"prompt {index} is {item!r:.50}; expected a str, messages or token ids"
            )
    return items


def _failure(prompt: int, error: Exception) -> Result:
    return Result(prompt, 0, "", [], [], 0.0, 0.0, "error", 0, None, str(error))


def _path_of(name: str | os.PathLike[str], whose: str) -> bytes:
    if b"\0" in (path := os.fsencode(name)):
        raise ValueError(f"{whose}'s name holds a NUL")
    return path


class Model:
    """A GGUF file, a transformers folder or a name on the hub.

    It keeps prefixes and compiled guards between calls. Threads may share it, and their calls then
    run as one batch. `cache_size` is the KV cache's budget, in bytes or as in "2G". `draft`
    names a smaller model with the same tokenizer, whose guesses can save time and change no result.
    """

    def __init__(
        self,
        name: str | os.PathLike[str],
        *,
        device: Literal["cpu", "cuda", "webgpu"] = "cpu",
        threads: int = 0,
        quantize: Literal["q4_k"] | None = None,
        precision: Precision = "auto",
        context: int | None = None,
        cache_size: int | str | None = None,
        draft: str | os.PathLike[str] | None = None,
    ) -> None:
        options = {
            "quantize": number_of("quantize", quantize, {"none": 0, "q4_k": 1}),
            "precision": number_of("precision", precision, PRECISIONS),
            "context": context,
            "cache_size": None if cache_size is None else str(cache_size),
            "draft": None if draft is None else _path_of(draft, "the draft model"),
        }
        if draft in ("auto", "none"):
            raise ValueError(f"draft is {draft!r}; expected a model, as generate() takes that word")
        path = _path_of(name, "the model")
        self._model = _core.Model(_core.Device(device, threads), path, options)

    def encode(
        self,
        text: str | Messages,
        *,
        chat: bool = False,
        system: str | None = None,
        date: Date | None = None,
    ) -> list[int]:
        """The ids that generate() would take for this prompt."""
        turns = [("user", text)] if isinstance(text, str) else _turns_of(text)
        if not turns:
            raise ValueError("a conversation needs at least one message")
        if system is not None:
            if turns[0][0] == "system":
                raise ValueError("system is given twice: as an option, and as a message")
            turns.insert(0, ("system", system))
        chat = chat or system is not None or not isinstance(text, str)
        for _, content in turns:
            content.encode()  # names a lone surrogate
        roles = [role if chat else None for role, _ in turns]
        return self._model.encode(roles, [each for _, each in turns], self._date_of(chat, date))

    def _date_of(self, chat: bool, date: Date | None) -> str | None:
        if date is None:
            return self._model.today() if chat else None
        if not chat:
            raise ValueError("date applies to a chat; set chat=True")
        return date.isoformat()[:10] if isinstance(date, datetime.date) else date

    def _run(
        self,
        prompts: list[Any],
        options: Options,
        checked: _core.Options,
        on_text: Callable[[str, int, int], object] | None,
        cancelled: Callable[[], bool] | None = None,
    ) -> list[Result]:
        """A text that cannot be encoded fails alone, so the library numbers only the others."""
        chat, system, seed = _is_chat(prompts, options), options.get("system"), options.get("seed")
        date = self._date_of(chat, options.get("date"))  # once, for all prompts
        form: dict[str, Any] = {"chat": chat, "system": system, "date": date}
        seeds = None if seed is None else seed_for_each(seed, len(prompts))
        encoded: list[Any] = []
        indices: list[int] = []  # of the prompts that those are
        faults: dict[int, ValueError] = {}
        found: list[Any] = []

        def results() -> list[Result]:
            failed = [_failure(index, error) for index, error in faults.items()]
            ran = [Result._make([indices[at], *rest, date, *work]) for at, *rest, work in found]
            return sorted(failed + ran)

        send = on_text and (lambda piece, at, rank: on_text(piece, indices[at], rank))
        try:
            for index, item in enumerate(prompts):
                try:
                    is_text = isinstance(item, str) or _is_messages(item)
                    encoded.append(self.encode(item, **form) if is_text else as_list(item))
                    indices.append(index)
                except ValueError as fault:
                    faults[index] = fault
            if faults and not encoded:
                raise faults[0]
            if seeds:
                checked.set("seed", [seeds[index] for index in indices])
            self._model.generate(encoded, checked, chat, send, cancelled, found)
            return results()
        except BaseException as error:
            vars(error)["results"] = results()
            raise

    def generate(
        self,
        prompts: Prompt | Sequence[Prompt],
        *,
        on_text: Callable[[str, int, int], object] | None = None,
        **options: Unpack[Options],
    ) -> list[Result]:
        """Runs a prompt or a batch: text, messages or ids. Results are in order, and best first.

        on_text(piece, prompt, rank) gets the texts as they grow; those of beams come whole. A
        prompt that fails has `error` in its result; if all do, that is raised. An exception that
        ends the run, such as KeyboardInterrupt, has the finished results as its `results`.
        """
        checked = _checked(options)
        return self._run(_batch_of(prompts), options, checked, on_text)

    def stream(self, prompt: Prompt, **options: Unpack[Options]) -> Iterator[str]:
        """Yields the first result's text in pieces. Closing the iterator ends the generation.

        If the result is forced, ForcedError follows its last piece.
        """
        checked = _checked(options)
        prompts = _batch_of([prompt])
        messages: queue.SimpleQueue[str | Result | BaseException] = queue.SimpleQueue()
        process, closed = os.getpid(), False

        def on_text(piece: str, _: int, rank: int) -> None:
            if rank == 0:
                messages.put(piece)

        def work() -> None:
            try:
                messages.put(self._run(prompts, options, checked, on_text, lambda: closed)[0])
            except BaseException as error:
                messages.put(error)

        worker = threading.Thread(target=work, daemon=True)
        worker.start()
        try:
            while isinstance(message := messages.get(), str):
                yield message
                if os.getpid() != process:
                    raise RuntimeError(
                        "this stream began before a fork(); it goes on in the parent"
                    )
        finally:
            closed = True
            if not sys.is_finalizing():  # then the worker never runs again
                worker.join()
        if isinstance(message, BaseException):
            raise message
        if message.error:
            raise ValueError(message.error)
        if message.forced:
            raise ForcedError(
                "the guard had to close the text for want of tokens, so it may be cut or invented; "
                "raise max_tokens, or the model's context if that is full",
                message,
            )
