"""An engine's watermark, on tokdraw's requests, as vLLM's own detectors see it."""

import pytest
from engines import asking, no_waiting, run, running
from vllm.exceptions import VLLMValidationError
from vllm.v1.watermarking import DualKeyGumbelWatermarkDetector, GumbelWatermarkDetector

KEY = 2**64 - 59
CASES = {
    "gumbel": (GumbelWatermarkDetector, {"context_width": 3}, {"enforce": False}),
    "dual_key_gumbel": (DualKeyGumbelWatermarkDetector, {"alpha": 0.3}, {"enforce": True}),
}


@pytest.mark.parametrize("algorithm", CASES)
def test_a_request_keeps_it_unless_the_engine_lets_it_go(algorithm, engine_options):
    detector, shared, own = CASES[algorithm]
    config = {"key": KEY, "algorithm": algorithm} | shared | own
    settings, length = {"temperature": 3, "typical_p": 0.95}, {"seed": 1, "max_tokens": 30}
    params = [
        asking(settings, ignore_eos=True, **length, **more)
        for more in ({}, {"temperature": 0}, {"watermarking": False})
    ]
    with running("slots", engine_options, watermark_config=config) as llm:
        with no_waiting(llm):
            outputs = run(llm, [[4]] * 3, params)
        for escape in ({"watermarking": False}, {"watermark_config": {"key": 1}}):
            with pytest.raises(VLLMValidationError, match="engine's watermark_config"):
                run(llm, [[4]], asking(escape))
    marked = [detector(KEY, **shared).detect(each).p_value < 1e-4 for each in outputs]
    assert marked == [True, True, own["enforce"]]
    assert not detector(KEY - 1, **shared).detect(outputs[0]).is_watermarked
