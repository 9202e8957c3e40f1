"""Whisper, whose `generate` runs a loop for each segment and each retry, on synthetic speech."""

import copy
import io
import subprocess
import wave

import numpy as np
import pytest
import tokdraw
import torch
import transformers
from tokdraw.transformers import enable

pytestmark = pytest.mark.filterwarnings("error::tokdraw.SettingsWarning")

NAME, RATE = "openai/whisper-tiny", 16000
SHORT = {"language": "en", "max_new_tokens": 12}
FALLBACK = {"temperature": (0.0, 0.6), "logprob_threshold": -2.0, "no_speech_threshold": 0.6}


def speak(text):
    spoken = subprocess.check_output(["espeak-ng", "-s", "140", "--stdout", text])
    with wave.open(io.BytesIO(spoken)) as file:
        samples = np.frombuffer(file.readframes(len(spoken)), np.int16) / 32768
        times = np.arange(0, len(samples), file.getframerate() / RATE)
    return np.interp(times, np.arange(len(samples)), samples).astype(np.float32)


@pytest.fixture(scope="module")
def processor():
    return transformers.AutoProcessor.from_pretrained(NAME)


@pytest.fixture(scope="module")
def stock():
    return transformers.WhisperForConditionalGeneration.from_pretrained(NAME)


@pytest.fixture(scope="module")
def model(stock, processor):
    model = copy.deepcopy(stock)
    enable(model, processor.tokenizer)
    return model


@pytest.fixture(scope="module")
def speech():
    return speak("Hello world. This is a test.")


@pytest.fixture(scope="module")
def features(processor, speech):
    return processor(speech, sampling_rate=RATE, return_tensors="pt").input_features


def test_positional_features_scores_and_text(stock, model, processor, features):
    options = SHORT | {"return_dict_in_generate": True, "output_scores": True}
    output, expected = model.generate(features, **options), stock.generate(features, **options)
    torch.testing.assert_close(output.scores, expected.scores)
    text = processor.decode(expected.sequences[0], skip_special_tokens=True)
    assert output.tokdraw[0].text == text and "hello world" in text.lower()


@pytest.mark.parametrize(
    "options",
    [
        {"return_timestamps": True, "repetition_penalty": 1.5, "max_new_tokens": None},
        {"return_timestamps": True, **FALLBACK, "compression_ratio_threshold": 2.4},
        {"return_timestamps": True, **FALLBACK, "num_beams": 2, "max_new_tokens": 5},
    ],
    ids=["timestamps", "thresholds", "beams"],
)
def test_the_same_tokens_as_stock(stock, model, features, options):
    options = SHORT | options
    assert torch.equal(model.generate(features, **options), stock.generate(features, **options))


def test_long_speech_in_a_pipeline_with_a_silent_segment(stock, model, processor, speech):
    audio = np.concatenate([speech, np.zeros(30 * RATE, np.float32)])

    def run(model):
        parts = {"tokenizer": processor.tokenizer, "feature_extractor": processor.feature_extractor}
        pipeline = transformers.pipeline("automatic-speech-recognition", model, **parts)
        options = SHORT | FALLBACK | {"num_beams": 1, "temperature": (0.0,)}
        return pipeline(audio, return_timestamps=True, generate_kwargs=options)

    reply = run(model)
    assert reply == run(stock) and "hello" in reply["chunks"][0]["text"].lower()


def test_a_retry_samples_at_its_own_temperature(model, features):
    def run(seed):
        options = SHORT | {"temperature": (0.0, 5.0), "logprob_threshold": 0.0, "max_new_tokens": 4}
        return model.generate(features, **options, top_k=3, seed=seed, return_dict_in_generate=True)

    output = run(1)
    probabilities = output.scores[0][0].exp()
    assert (probabilities > 0.1).sum() == probabilities.count_nonzero() == 3
    assert torch.equal(run(1).sequences, output.sequences)


def test_tokdraws_own_settings(model, processor, features):
    output = model.generate(features, **SHORT, stop="world")
    assert processor.decode(output[0]).lower().endswith("hello world")


def test_rows_cannot_be_told_apart_once_only_some_are_retried(model, features):
    # The looping row compresses well, so it alone is tried again.
    per_row = [{}, {"allowed_token_ids": [257]}]
    retry = {"temperature": (0.0, 0.6), "compression_ratio_threshold": 1.35}
    with pytest.raises(tokdraw.BadParameterError, match="per_row cannot tell"):
        model.generate(features.repeat(2, 1, 1), **SHORT, **retry, per_row=per_row)
