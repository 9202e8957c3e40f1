"""Divides the arguments of `generate` between tokdraw and transformers."""

import difflib
import inspect
from collections.abc import Mapping
from typing import Any

from transformers import GenerationConfig, GenerationMixin, MaxLengthCriteria
from transformers.generation import BaseWatermarkingConfig, EosTokenCriteria

from .._core import BadParameterError
from .._sample import is_many, listed
from .._settings import Params, warn_about
from .._table import CANONICAL_NAMES, PARAMETERS

DEFAULT_NEW_TOKENS = 20  # transformers' own
_CONFIG_FIELDS = frozenset(vars(GenerationConfig()))

# The settings that both have, with the classes that apply them in transformers. It runs the edits,
# then the caller's processors, then the stages.
_EDITS = {
    "sequence_bias": "SequenceBiasLogitsProcessor",
    "encoder_repetition_penalty": "EncoderRepetitionPenaltyLogitsProcessor",
    "repetition_penalty": "RepetitionPenaltyLogitsProcessor",
    "no_repeat_ngram_size": "NoRepeatNGramLogitsProcessor",
    "encoder_no_repeat_ngram_size": "EncoderNoRepeatNGramLogitsProcessor",
    "bad_words_ids": "NoBadWordsLogitsProcessor",
    "min_length": "MinLengthLogitsProcessor",
    "min_new_tokens": "MinNewTokensLengthLogitsProcessor",
    "forced_bos_token_id": "ForcedBOSTokenLogitsProcessor",
    "forced_eos_token_id": "ForcedEOSTokenLogitsProcessor",
    "exponential_decay_length_penalty": "ExponentialDecayLengthPenalty",
    "suppress_tokens": "SuppressTokensLogitsProcessor",
    "begin_suppress_tokens": "SuppressTokensAtBeginLogitsProcessor",
}
_STAGES = {
    "temperature": "TemperatureLogitsWarper",
    "top_h": "TopHLogitsWarper",
    "top_k": "TopKLogitsWarper",
    "top_p": "TopPLogitsWarper",
    "min_p": "MinPLogitsWarper",
    "typical_p": "TypicalLogitsWarper",
    "epsilon_cutoff": "EpsilonLogitsWarper",
    "eta_cutoff": "EtaLogitsWarper",
}

# Arguments that choose a way of decoding that tokdraw lacks, with the value at which they are off.
_OTHER_LOOPS = {
    "num_beam_groups": 1,
    "constraints": None,
    "force_words_ids": None,
    "penalty_alpha": 0,
    "dola_layers": None,
    "custom_generate": None,
    "use_mtp": False,
    "speculation_type": None,
    "assistant_ensemble_weight": None,
    "is_assistant": False,
}
_DRAFTERS = ("assistant_model", "assistant_early_exit", "prompt_lookup_num_tokens")

# What tokdraw's own loops lack.
_NOT_WITH_BEAMS = ("max_time", "low_memory", "watermarking_config")
_NOT_WITH_DRAFTS = (
    "output_attentions",
    "output_hidden_states",
    "inputs_embeds",
    "prefill_chunk_size",
)

_ABILITIES = {"token_healing": "heal", "banned_strings": "backtrack", "num_beams": "search_beams"}
_NO_HINT_OF_SAMPLING = (
    "repetition_detection",
    "watermarking",
    "watermark_config",
)  # in their group
_BEAM_SETTINGS = ("num_beams", "length_penalty", "early_stopping", "renormalize_logits")


def _is_set(value: Any) -> bool:
    return value is not None and value is not False


def set_fields(config: Any) -> dict[str, Any]:
    return {
        name: value
        for name, value in vars(config).items()
        if value is not None and not name.startswith("_") and name != "transformers_version"
    }


def own_loop(model: Any, options: "Options") -> str | None:
    """What makes transformers pick the tokens itself, if anything does."""
    given = options.given
    for name, off in _OTHER_LOOPS.items():
        if given.get(name) is not None and given[name] != off:
            return f"{name} (off with {name}={off})"
    if given.get("cache_implementation") == "paged":
        return 'cache_implementation="paged"'
    searches = "search_beams" in options.can
    name = "_beam_search" if searches else "_assisted_decoding" if options.drafter else "_sample"
    if getattr(type(model), name, None) not in (None, getattr(GenerationMixin, name)):
        return f"{type(model).__name__}.generate"

    lacking = [name for name in _NOT_WITH_BEAMS if searches and _is_set(given.get(name))]
    criteria = {type(each) for each in given.get("stopping_criteria") or []}
    if searches and criteria - {MaxLengthCriteria, EosTokenCriteria}:
        lacking.append("stopping_criteria")
    if options.drafter and not searches:
        lacking += [name for name in _NOT_WITH_DRAFTS if _is_set(given.get(name))]
        # Gemma 4's assistants read the model's states, and Whisper has rules of its own for them.
        for each in (model, given.get("assistant_model")):
            if type(each).__name__.startswith(("Whisper", "Gemma4Assistant", "Gemma4UnifiedAss")):
                lacking.append(type(each).__name__)
    loop = "num_beams" if searches else options.drafter
    if loop and is_synced(model, given):
        lacking.append("synced_gpus")
    return f"{loop} with {lacking[0]}" if lacking else None


def is_synced(model: Any, given: Mapping[str, Any]) -> bool:
    """Whether several GPUs must take each step together."""
    mode = GenerationMixin._extract_generation_mode_kwargs(
        model, None, {}, given.get("synced_gpus"), None, None
    )
    return bool(mode["synced_gpus"])


def hand_over(cause: str, tokdraw_only: list[str]) -> None:
    """Warns that a call runs without tokdraw, or refuses it if a setting needs tokdraw."""
    message = f"{cause} runs in transformers alone, without tokdraw"
    if tokdraw_only:
        raise BadParameterError(f"{message}, so it cannot take {', '.join(tokdraw_only)}")
    warn_about([message])


def explain_unknown(model: Any, stock: Any, arguments: Mapping[str, Any], error: Exception) -> None:
    """Raises a better error than transformers' if a keyword is misspelt, or is a rule left out."""
    known = {*CANONICAL_NAMES, *_CONFIG_FIELDS, *Options.OWN, *vars(model.generation_config)}
    for function in (stock, GenerationMixin.generate, model.forward):
        known |= inspect.signature(function).parameters.keys()
    known |= {"tokenizer", "assistant_tokenizer", "trust_remote_code", "decoder_input_ids"}
    for name in sorted(arguments.keys() - known):
        try:
            model._validate_model_kwargs({name: arguments[name]})
        except ValueError:
            for near in difflib.get_close_matches(name, known, n=1, cutoff=0.85):
                message = f"generate has no argument {name}; did you mean {near}?"
                raise BadParameterError(message) from error
            Params(**{name: arguments[name]}).report()


def _settings_in(source: Mapping[str, Any]) -> dict[str, Any]:
    # The end tokens go into the vocabulary, for the stock loop needs them too.
    return {
        name: value.to_dict() if isinstance(value, BaseWatermarkingConfig) else value
        for name, value in source.items()
        if name in CANONICAL_NAMES and name != "eos_token_id"
    }


def _abilities_for(source: Mapping[str, Any]) -> set[str]:
    return {
        _ABILITIES[CANONICAL_NAMES[name]]
        for name, value in source.items()
        if CANONICAL_NAMES.get(name) in _ABILITIES
        and value
        and (CANONICAL_NAMES[name], value) != ("num_beams", 1)
    }


def _is_like(name: str, *examples: str) -> bool:
    """Whether a name is in the group of one of these settings, in the parameter table."""
    groups = {PARAMETERS[example].group for example in examples}
    return name in CANONICAL_NAMES and PARAMETERS[CANONICAL_NAMES[name]].group in groups


class Options:
    """One call's arguments. `given` is all of them, over the generation configs."""

    OWN = ("per_row", "preset", "dialect", "mask", "on_text", "json_schema", "kept", "can")

    @staticmethod
    def find_tokdraw_only(given: Mapping[str, Any], own: Mapping[str, Any]) -> list[str]:
        settings = {k: v for k, v in _settings_in(given).items() if k not in _CONFIG_FIELDS}
        return [name for name, value in (settings | dict(own)).items() if value is not None]

    def __init__(
        self, model: Any, stock: Any, arguments: dict[str, Any], own: Mapping[str, Any]
    ) -> None:
        self._arguments, self.own = arguments, own
        self._config = set_fields(model.generation_config)
        if arguments.get("generation_config") is not None:
            self._config |= set_fields(arguments["generation_config"])
        self.given = self._config | arguments
        self.tokdraw_only = self.find_tokdraw_only(self.given, own)
        self.per_row = None if own["per_row"] is None else listed(own["per_row"])
        self.drafter = next((name for name in _DRAFTERS if self.given.get(name) is not None), None)
        # A preset's beams, healing and banned strings were always skipped, so they wait for `can`.
        can = own["can"] or ()
        self.can: set[Any] = {can} if isinstance(can, str) else set(can)
        self.can = self.can.union(*map(_abilities_for, [self.given, *(self.per_row or [])]))

        # Whisper tries a list of temperatures in turn, and bans tokens before its timestamp rules.
        self.sets_temperature = "compression_ratio_threshold" in inspect.signature(stock).parameters
        self._left: set[str] = set()  # settings that transformers goes on applying
        if self.sets_temperature:
            self._left |= {"temperature", "do_sample", "suppress_tokens", "begin_suppress_tokens"}
        if self.sets_temperature or "search_beams" not in self.can:  # its retries drop the beams
            self._left |= set(_BEAM_SETTINGS)
        if self.given.get("forced_bos_token_id") is not None:
            self._left.add("begin_suppress_tokens")  # which then begin a token later
        # Edits precede the caller's processors, which tokdraw's cannot. So a call that asks for no
        # edit beyond transformers' own leaves them there.
        hooks = ("logits_processor", "prefix_allowed_tokens_fn")
        if (
            (self.sets_temperature or any(map(arguments.get, hooks)))
            and "heal" not in self.can  # which moves the prompt's end under them
            and all(
                name in ("mask", "on_text", "json_schema", "kept")
                or _is_like(name, "top_p", "seed", "top_logprobs", "watermark_key")
                for name in self.tokdraw_only
            )
        ):
            self._left |= _EDITS.keys()

        taken = {k: v for k, v in _settings_in(arguments).items() if k not in self._left}
        # To the library None means "not given", and to transformers it turns a setting off.
        hidden = {CANONICAL_NAMES[name] for name in taken}
        self._configured = {
            name: value
            for name, value in _settings_in(self._config).items()
            if name not in self._left and CANONICAL_NAMES[name] not in hidden
        }
        if "max_new_tokens" in self._configured:  # a pipeline's config has both, which is no fault
            self._configured.pop("max_length", None)
        self.by_row = {k: taken.pop(k) for k in ("seed", "choice_index") if is_many(taken.get(k))}
        self._keywords = taken

        # transformers samples only if told to. tokdraw's own stages, or a seed, may imply it.
        if not self.sets_temperature and not any(
            name in ("per_row", "preset", "dialect", "sample_beams")
            or (_is_like(name, "top_p", "seed", "dynatemp") and name not in _NO_HINT_OF_SAMPLING)
            for name in self.tokdraw_only
        ):
            self._keywords["do_sample"] = bool(self.given.get("do_sample"))

    def params(self, own: Mapping[str, Any], from_model: Mapping[str, Any]) -> Params:
        """A row's settings. `from_model` is what the model's `generate` chose for this loop."""
        params = self._stack(self._configured | dict(from_model), own)
        report = params.report()
        if report["warnings"] and report["order"] == ["temperature"]:
            # The stages that a config holds for sampling are no fault in a greedy call.
            bare = {k: v for k, v in self._configured.items() if k not in _STAGES}
            if report["params"].get("temperature") == 0:
                return self._stack(bare | {"temperature": 0}, own)
        return params

    def _stack(self, configured: Mapping[str, Any], own: Mapping[str, Any]) -> Params:
        preset = self.own["preset"]
        dialect = self.own["dialect"] or ("transformers" if preset is None else None)
        params = Params(dialect=dialect, can=self.can)
        params.update(configured, "generation_config")
        if preset is not None:
            params.load_preset(preset)
        params.update(self._keywords, "keywords")
        params.update(own, "per_row")
        return params

    def from_model(self, config: Any) -> dict[str, Any]:
        """The settings that the model's `generate` chose for a loop."""
        if not self.sets_temperature:
            return {}
        names = _BEAM_SETTINGS if config.num_beams > 1 else ()
        return {name: getattr(config, name) for name in ("do_sample", *names)} | {
            "temperature": config.temperature if config.do_sample else 0
        }

    def plain_rows(self) -> list[dict[str, Any]]:
        """What each row's settings come to, or one dict for all."""
        return [self.params(own, {}).report()["params"] for own in self.per_row or [{}]]

    def replaced_processors(self) -> set[str]:
        """The names of transformers' classes whose work tokdraw does."""
        edits = {kind for name, kind in _EDITS.items() if name not in self._left}
        marks = {"WatermarkLogitsProcessor", "SynthIDTextWatermarkLogitsProcessor"}
        return {*edits, *_STAGES.values(), *marks, "LogitNormalization"}

    def for_stock(self, shape: Mapping[str, int | None]) -> dict[str, Any]:
        """The arguments of the model's own `generate`. `shape` has the lengths and the beams."""
        withheld = {"streamer", "synced_gpus", *_settings_in(self._arguments)} - self._left
        withheld.discard("forced_bos_token_id")  # for begin_suppress_tokens
        stock = {k: v for k, v in self._arguments.items() if k not in withheld}
        needed = {**shape, "token_healing": None, "stop_strings": None}  # the loop does these two
        if self._config.get("temperature") == 0 and not self.sets_temperature:
            needed["temperature"] = None
        choices = self.given.get("num_return_sequences") or 1
        if choices > 1 and "search_beams" not in self.can:  # which greedy decoding refuses
            needed["do_sample"] = True
        # Only what differs, since transformers objects to keywords beside a generation config.
        effective = self._config | stock
        return stock | {k: v for k, v in needed.items() if (effective.get(k) or None) != v}
