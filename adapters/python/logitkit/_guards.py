"""Guards, for logitkit.transformers. Model.generate() makes its own."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from . import _core
from ._options import Schema, as_list, schema_text


class ForcedError(RuntimeError):
    """A guard had to close a text for want of tokens. It is valid, but may be cut or invented.

    This is raised where the result has no field to say so. `result` has it all the same.
    """

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class Vocabulary:
    """The bytes of each token, by id. An empty one, as control tokens should be, is in no match.

    `drops_space`: decoding drops a space at the very start of the text, as SentencePiece does.
    """

    def __init__(self, pieces: Sequence[bytes], *, drops_space: bool = False) -> None:
        self._tokens = _core.Vocabulary(pieces, drops_space)
        self._pieces, self._drops_space = tuple(pieces), drops_space


@dataclass(frozen=True, eq=False, repr=False)
class Guard:
    """A rule about which token may come next. Keep it: it caches its masks."""

    _rule: _core.Guard
    _options: dict[str, Any]  # what it was made from
    _vocabulary: Vocabulary | None = None
    _inner: "Guard | None" = None  # of a composed one
    _narrowed: dict[frozenset[int], "Guard"] = field(default_factory=dict)  # only the latest

    @classmethod
    def _on_text(cls, vocabulary: Vocabulary, options: dict[str, Any]) -> Self:
        return cls(_core.text_guard(vocabulary._tokens, options), options, vocabulary)

    @classmethod
    def _composed(
        cls, vocabulary: Vocabulary, inner: "Guard | None", options: dict[str, Any]
    ) -> Self:
        rule = _core.composed_guard(vocabulary._tokens, inner._rule if inner else None, options)
        return cls(rule, (inner._options if inner else {}) | options, vocabulary, inner)

    @property
    def _matches(self) -> bool:
        """Whether some of the text must match a pattern."""
        return not self._options.keys().isdisjoint(("choices", "regex", "json_schema", "grammar"))

    def _remade(self, vocabulary: Vocabulary) -> "Guard":
        if "ban_text" not in self._options:
            return self._on_text(vocabulary, self._options)
        inner = self._inner._remade(vocabulary) if self._inner else None
        return self._composed(vocabulary, inner, self._options)

    def _without(self, banned: set[int]) -> "Guard":
        if not self._vocabulary:
            return self
        pieces = self._vocabulary._pieces
        lost = frozenset(id for id in banned if 0 <= id < len(pieces) and pieces[id])
        guard = self._narrowed.get(lost) if lost else self
        if not guard:
            left = [b"" if id in lost else piece for id, piece in enumerate(pieces)]
            vocabulary = Vocabulary(left, drops_space=self._vocabulary._drops_space)
            self._narrowed.clear()
            guard = self._narrowed[lost] = self._remade(vocabulary)
        return guard

    @classmethod
    def allow(cls, ids: Sequence[int]) -> Self:
        """Only these tokens, so EOS only if it is among them."""
        return cls(_core.list_guard(as_list(ids), True), {"allow": set(as_list(ids))})

    @classmethod
    def ban(cls, ids: Sequence[int]) -> Self:
        return cls(_core.list_guard(as_list(ids), False), {"ban": set(as_list(ids))})

    @classmethod
    def choices(cls, vocabulary: Vocabulary, choices: Sequence[str]) -> Self:
        return cls._on_text(vocabulary, {"choices": list(as_list(choices))})

    @classmethod
    def regex(cls, vocabulary: Vocabulary, pattern: str) -> Self:
        """The whole text matches."""
        return cls._on_text(vocabulary, {"regex": pattern})

    @classmethod
    def json_schema(
        cls,
        vocabulary: Vocabulary,
        schema: Schema,
        *,
        spaces: int | None = None,
        depth: int | None = None,
        keys: Literal["declared", "any"] = "declared",
    ) -> Self:
        """JSON that fits. It may break and indent its lines, unless `spaces` is given: then it is
        one line, with at most that many between two of its parts. `depth` limits the turns of a
        recursion. With `keys="any"` it may have keys that the schema does not declare."""
        if keys not in ("declared", "any"):
            raise ValueError(f"keys is {keys!r}; expected 'declared' or 'any'")
        options = {"json_schema": schema_text(schema), "json_spaces": spaces, "json_depth": depth}
        return cls._on_text(vocabulary, options | {"undeclared_keys": int(keys == "any")})

    @classmethod
    def grammar(cls, vocabulary: Vocabulary, grammar: str) -> Self:
        """GBNF, as in llama.cpp."""
        return cls._on_text(vocabulary, {"grammar": grammar})

    @classmethod
    def compose(
        cls,
        vocabulary: Vocabulary,
        guard: "Guard | None" = None,
        *,
        ban_text: str | Sequence[str] = (),
        think_end: str | int | None = None,
        think_tokens: int | None = None,
        guard_after: str | int | None = None,
    ) -> Self:
        """A guard on text, or free text, in which no phrase of `ban_text` appears.

        With `think_end`, the text starts with free thinking, of at most `think_tokens`, which that
        marker closes. With `guard_after`, the text is free, but a match follows each such marker.
        A marker is a text, or the id of a control token.
        """
        options = {
            "ban_text": list(as_list(ban_text)),
            "think_end": think_end,
            "think_tokens": think_tokens,
            "guard_after": guard_after,
        }
        return cls._composed(vocabulary, guard, options)


def narrowed(guards: list[Guard], banned: set[int]) -> list[Guard]:
    """The guards, without the tokens that `banned` or a list among them rules out.

    A guard on text counts on every token of its vocabulary to finish in time.
    """
    size = max((len(each._vocabulary._pieces) for each in guards if each._vocabulary), default=0)
    for each in guards:
        banned = banned | each._options.get("ban", set())
        if "allow" in each._options:
            banned |= set(range(size)) - each._options["allow"]
    return [each._without(banned) for each in guards]
