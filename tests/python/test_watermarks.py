import pickle

import numpy as np
import pytest
import tokdraw

KEY = 2**64 - 987654321
VOCAB = tokdraw.Vocab(500)


@pytest.mark.parametrize("name", ["watermark_key", "watermark_keys", "watermark_hashing_key"])
def test_a_mark_is_found_with_its_key_which_nothing_shows(name):
    params = tokdraw.Params(seed=1, **{name: KEY})
    sampler = tokdraw.Sampler(VOCAB, params)
    sequence, context = tokdraw.Sequence(sampler, [1]), tokdraw.Context()
    tokens = [context.next(np.zeros(500, np.float32), sequence) for _ in range(200)]
    found = sampler.detect(tokens)
    assert found.p_value < 1e-6 and 180 < found.scored_count <= 200
    assert pickle.loads(pickle.dumps(sampler)).detect(np.array(tokens)) == found
    assert tokdraw.Sampler(VOCAB, **{name: 5}).detect(tokens).p_value > 1e-5
    assert str(KEY) not in repr([params, params.report(), sampler, sequence, found])


def test_detection_says_what_is_wrong():
    with pytest.raises(tokdraw.BadParameterError, match="no watermark"):
        tokdraw.Sampler(VOCAB).detect([1])
    with pytest.raises(tokdraw.BadInputError, match="token 0 is 500"):
        tokdraw.Sampler(VOCAB, watermark_key=1).detect([500])
