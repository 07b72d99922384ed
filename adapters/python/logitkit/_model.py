"""The runtime: what the command line's `generate`, `score` and `tokenize` do."""

import os
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, Self, TypeAlias, TypedDict, Unpack

from . import _core
from ._background import Work, iterate, iterate_async
from ._guards import ForcedError
from ._options import PRECISIONS, Precision, number_of, seed_for_each
from ._requests import (
    FORM,
    TOOLS,
    Date,
    Options,
    Prompt,
    batch_of,
    ids_of,
    options_of,
    request_of,
    shared_options,
    to_json,
)
from ._results import Result, failure, result_of

OnText: TypeAlias = Callable[[str, int, int], object]
OnPiece: TypeAlias = Callable[[str, int, int, bool], object]  # the last tells a thought
Text: TypeAlias = str | Sequence[int]

ADD_SPECIAL, PARSE_SPECIAL = 1, 2  # LK_ENCODE_


class ScoreOptions(TypedDict, total=False):
    given: Prompt | Sequence[Prompt] | None
    chat: bool
    system: str | None
    date: Date | None
    chat_template_kwargs: Mapping[str, Any] | None
    top_logprobs: int | None


def _path_of(name: str | os.PathLike[str], whose: str) -> bytes:
    if b"\0" in (path := os.fsencode(name)):
        raise ValueError(f"{whose}'s name holds a NUL")
    return path


class Model:
    """A GGUF file, a transformers folder or a name on the hub.

    It keeps prefixes and compiled guards between calls. Threads and tasks may share it, and their
    calls then run as one batch. `cache_size` is the KV cache's budget, in bytes or as in "2G".
    `draft` names a smaller model with the same tokenizer, whose guesses can save time and change no
    result.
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
        self._open: _core.Model | None = _core.Model(_core.Device(device, threads), path, options)

    @property
    def _model(self) -> _core.Model:
        if self._open is None:
            raise ValueError("the model is closed")
        return self._open

    def close(self) -> None:
        """Frees the weights and the cache, once the calls that still run have raised ValueError."""
        self._open = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def encode(self, text: Prompt, **options: Unpack[Options]) -> list[int]:
        """The ids that generate() would take for this prompt, with those options."""
        checked = shared_options(options)
        request = {name: options.get(name) for name in TOOLS} | request_of(text, options)
        if isinstance(text, str) and sum(value is not None for value in request.values()) == 1:
            return self._model.encode(text.encode(), ADD_SPECIAL | PARSE_SPECIAL)
        if "ids" in request and len(request) == len(TOOLS) + 1:
            return ids_of(request["ids"])
        return self._model.encode_request(to_json(request).encode(), checked)

    def decode(self, ids: Sequence[int]) -> str:
        """The text of the ids, without special tokens."""
        return self._model.decode(ids_of(ids))

    def _run(
        self,
        count: int,
        make: Callable[[int], tuple[dict[str, Any], list[int]]],
        options: Mapping[str, Any],
        on_piece: OnPiece | None,
        stopped: Callable[[], bool],
    ) -> list[Result]:
        """make(index) gives a request, and any tokens to score. If it cannot, that fails alone."""
        checked, seed = shared_options(options), options.get("seed")
        seeds = None if seed is None else seed_for_each(seed, count)
        fields = {name: to_json(options[name]) for name in TOOLS if options.get(name) is not None}
        requests: dict[int, dict[str, Any]] = {}
        items: list[tuple[int, bytes, bool, list[int]]] = []
        faults: dict[int, ValueError] = {}
        found: list[dict[str, Any]] = []

        def results() -> list[Result]:
            failed = [failure(index, error) for index, error in faults.items()]
            ran = [result_of(each, options_of(requests[each["prompt"]], options)) for each in found]
            return sorted(failed + ran, key=lambda result: result[:2])

        def cancelled() -> bool:
            return not self._model or stopped()  # the first raises once it is closed

        try:
            for index in range(count):
                try:
                    requests[index], scored = make(index)
                    if "ids" not in requests[index]:
                        self._model.check_tokenizer()
                    has_options = bool(
                        requests[index].keys() - {"prompt", "messages", "ids", *FORM}
                    )
                    request = {"seed": seeds[index]} if seeds else {}
                    items.append(
                        (index, to_json(request | requests[index]).encode(), has_options, scored)
                    )
                except ValueError as fault:
                    faults[index] = fault
            if faults and not items:
                raise faults[0]
            today = self._model.today()
            self._model.generate(items, checked, fields, today, on_piece, cancelled, found)
            return results()
        except BaseException as error:
            vars(error)["results"] = results()
            raise

    def _generate(
        self,
        prompts: list[Any],
        options: Options,
        on_piece: OnPiece | None,
        stopped: Callable[[], bool],
    ) -> list[Result]:
        return self._run(
            len(prompts),
            lambda at: (request_of(prompts[at], options), []),
            options,
            on_piece,
            stopped,
        )

    def generate(
        self,
        prompts: Prompt | Sequence[Prompt],
        *,
        on_text: OnText | None = None,
        on_thought: OnText | None = None,
        **options: Unpack[Options],
    ) -> list[Result]:
        """Runs a prompt or a batch: text, messages or ids. Results are in order, and best first.

        on_text(piece, prompt, rank) gets the contents as they grow, and on_thought the thoughts;
        those of beams come whole. A prompt that fails has `error` in its result; if all do, that is
        raised. An exception that ends the run, such as KeyboardInterrupt, has the finished results
        as its `results`.
        """

        def on_piece(piece: str, prompt: int, rank: int, is_thought: bool) -> None:
            if callback := on_thought if is_thought else on_text:
                callback(piece, prompt, rank)

        return self._generate(
            batch_of(prompts), options, (on_text or on_thought) and on_piece, bool
        )

    async def agenerate(
        self, prompts: Prompt | Sequence[Prompt], **options: Unpack[Options]
    ) -> list[Result]:
        """generate() for asyncio. Cancelling the task ends the generation."""
        batch = batch_of(prompts)
        return await _outcome(lambda stopped: self._generate(batch, options, None, stopped))

    def _streaming(self, prompt: Prompt, options: Options) -> Work:
        def work(send: Callable[[str], object], stopped: Callable[[], bool]) -> None:
            def on_piece(piece: str, _: int, rank: int, is_thought: bool) -> None:
                if rank == 0 and not is_thought:
                    send(piece)

            result = self._generate([prompt], options, on_piece, stopped)[0]
            if result.error:
                raise ValueError(result.error)
            if result.forced:
                raise ForcedError(
                    "the guard had to close the text for want of tokens, so it may be cut or "
                    "invented; raise max_tokens, or the model's context if that is full",
                    result,
                )

        if options.get("tools") or (isinstance(prompt, Mapping) and prompt.get("tools")):
            raise ValueError("a stream has only text, so it takes no tools; use generate()")
        return work

    def stream(self, prompt: Prompt, **options: Unpack[Options]) -> Iterator[str]:
        """Yields the first result's content in pieces. Closing the iterator ends the generation.

        If the result is forced, ForcedError follows its last piece.
        """
        return iterate(self._streaming(prompt, options))

    def astream(self, prompt: Prompt, **options: Unpack[Options]) -> AsyncIterator[str]:
        """stream() for asyncio."""
        return iterate_async(self._streaming(prompt, options))

    def _split(self, text: Text, given: Any, form: Any) -> tuple[list[int], list[int]]:
        """The ids that precede the scored ones, and those."""
        model = self._model
        request = request_of("" if given is None else given, form)
        is_chat = request.get("chat") or any(
            (form | request).get(name) is not None for name in ("system", "messages", *TOOLS)
        )
        if given is None and (model.has_encoder() or is_chat or any(form.values())):
            raise ValueError("scoring needs given, as the source or the user's message")
        before = [] if given is None else self.encode(given, **form)
        if not isinstance(text, str):
            ids = ids_of(text)
        elif not text:
            raise ValueError("the text is empty")
        elif given is None or model.has_encoder():
            ids = self.encode(text)
        elif "prompt" in request and not is_chat:
            ids = model.encode_after(request["prompt"], text.encode().decode())
        else:
            ids = model.encode(text.encode(), 0 if is_chat else PARSE_SPECIAL)
        if given is None:
            before, ids = ids[:1], ids[1:]
        if not ids:
            raise ValueError("there is no token to score; without given, the first is not scored")
        return before, ids

    def _score(
        self, texts: Any, options: ScoreOptions, stopped: Callable[[], bool]
    ) -> list[Result]:
        if unknown := options.keys() - ScoreOptions.__optional_keys__:
            raise TypeError(f"score() has no option {min(unknown)!r}")
        form: dict[str, Any] = dict(options)
        given, top = form.pop("given", None), form.pop("top_logprobs", None)
        batch, givens = batch_of(texts), [None] if given is None else batch_of(given)
        if len(givens) not in (1, len(batch)):
            raise ValueError(f"given has {len(givens)} prompts; expected one, or {len(batch)}")

        def make(index: int) -> tuple[dict[str, Any], list[int]]:
            before, ids = self._split(batch[index], givens[index % len(givens)], form)
            return {"ids": before}, ids

        return self._run(len(batch), make, {"top_logprobs": top}, None, stopped)

    def score(self, texts: Text | Sequence[Text], **options: Unpack[ScoreOptions]) -> list[Result]:
        """Gives each text's `tokens` their `logprobs`, after `given`: one prompt, or one for each.

        Without it a text's first token only precedes the others, and is not among them.
        """
        return self._score(texts, options, bool)

    async def ascore(
        self, texts: Text | Sequence[Text], **options: Unpack[ScoreOptions]
    ) -> list[Result]:
        """score() for asyncio."""
        return await _outcome(lambda stopped: self._score(texts, options, stopped))


async def _outcome(call: Callable[[Callable[[], bool]], list[Result]]) -> list[Result]:
    def work(send: Callable[[Any], object], stopped: Callable[[], bool]) -> None:
        send(call(stopped))

    return [result async for results in iterate_async(work) for result in results]
