"""`json_schema`, as masks from llguidance."""

import weakref
from typing import Any

from .._core import BadParameterError, Sequence, UnavailableError
from ._hooks import MaskFunction, both_masks

# Free whitespace lets a small model write nothing else. A schema's "x-guidance" overrides these.
_LAYOUT: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}

_tokenizers: weakref.WeakKeyDictionary[Any, dict[object, Any]] = weakref.WeakKeyDictionary()


class SchemaMask:
    """A mask function that follows each row's output, also where that goes back or branches."""

    def __init__(self, schema: Any, tokenizer: Any, other: MaskFunction | None) -> None:
        try:
            import llguidance.hf
        except ImportError as error:
            message = "json_schema needs llguidance: pip install 'tokdraw[schema]'"
            raise UnavailableError(message) from error
        self._library, self._tokenizer, self._other = llguidance, tokenizer, other
        if hasattr(schema, "model_json_schema"):  # a pydantic class
            schema = schema.model_json_schema()
        try:
            self._grammar = llguidance.LLMatcher.grammar_from_json_schema(schema, _LAYOUT)
        except (TypeError, ValueError) as error:
            raise BadParameterError(f"json_schema: {error}") from None
        if problem := llguidance.LLMatcher.validate_grammar(self._grammar):
            raise BadParameterError(f"json_schema: {problem}")
        self._rows: dict[int, tuple[Any, list[int]]] = {}  # a matcher, and what it has consumed

    def _new_matcher(self, sequence: Sequence) -> Any:
        vocab = sequence.sampler.vocab
        ends = list(vocab._keywords["end_ids"] or [])
        if not ends:
            raise BadParameterError("json_schema needs an eos_token_id, to end the text with")
        size = max(len(vocab), len(self._tokenizer))
        known, key = _tokenizers.setdefault(self._tokenizer, {}), (size, *ends)
        if key not in known:
            try:
                known[key] = self._library.hf.from_tokenizer(self._tokenizer, size, ends)
            except ValueError as error:  # as with T5's, which has no token for each byte
                raise BadParameterError(f"json_schema cannot use this tokenizer: {error}") from None
        return self._library.LLMatcher(known[key], self._grammar, log_level=0)

    def __call__(self, row: int, sequence: Sequence) -> object:
        matcher, consumed = self._rows.get(row) or (self._new_matcher(sequence), [])
        output = sequence.output
        common = min(len(consumed), len(output))
        if consumed[:common] != output[:common]:
            common = next(i for i in range(common) if consumed[i] != output[i])
        if common < len(consumed):
            matcher.rollback(len(consumed) - common)
        matcher.consume_tokens(output[common:])
        self._rows[row] = matcher, output
        mask = matcher.compute_bitmask()
        if matcher.is_error():
            raise BadParameterError(f"json_schema: {matcher.get_error()}")
        return both_masks(mask, self._other and self._other(row, sequence))
