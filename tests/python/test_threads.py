"""Objects shared between Python threads, rightly and wrongly."""

import contextlib
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tokdraw
from tokdraw import Context, Sampler, Sequence, Vocab

SIZE = 50_000
ROW = np.random.default_rng(0).normal(size=SIZE).astype(np.float32)
ROWS = np.broadcast_to(ROW, (16, SIZE))


def start(**settings):
    return Sequence(Sampler(Vocab([b"a"] * SIZE), typical_p=0.9, seed=1, **settings), [1, 2])


@contextlib.contextmanager
def meanwhile(call):
    """Repeats a call on another thread."""
    stop = threading.Event()

    def repeat():
        while not stop.is_set():
            with contextlib.suppress(tokdraw.InUseError):
                call()

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(repeat)
        try:
            yield
        finally:
            stop.set()
        future.result()


def until_refused(call):
    """A refusal needs this thread to run during the other's call, so the GIL must be released."""
    give_up = threading.Timer(60, lambda: None)
    give_up.start()
    try:
        with pytest.raises(tokdraw.InUseError) as caught:
            while give_up.is_alive():
                call()
    finally:
        give_up.cancel()
    return str(caught.value)


def test_a_busy_context_refuses_a_second_thread():
    context, theirs, ours = Context(), start(), start()
    with meanwhile(lambda: context.sample(ROWS, [theirs] * 16)):
        assert "Context" in until_refused(lambda: context.sample(ROW, ours))
    assert context.sample(ROW, ours).token == context.sample(ROW, theirs).token


def test_a_sequence_being_sampled_can_be_read_and_not_changed():
    context, sequence = Context(), start()
    with meanwhile(lambda: context.sample(ROWS, [sequence] * 16)):
        assert "Sequence" in until_refused(lambda: sequence.rollback(0))
        assert sequence.clone().prompt == sequence.prompt == [1, 2]


def test_a_sequence_being_verified_cannot_be_read():
    context, sequence = Context(), start()
    with meanwhile(lambda: context.verify(ROWS, sequence, [1] * 15)):
        assert "Sequence" in until_refused(lambda: sequence.text)


def test_threads_may_share_a_sampler_and_the_one_call_form():
    sampler = Sampler(Vocab(SIZE), top_p=0.9, dry_multiplier=0.8)

    def generate(seed):
        context, sequence = Context(), Sequence(sampler, seed=seed)
        return [(context.next(ROW, sequence), tokdraw.sample(ROW, seed=n)) for n in range(20)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(generate, range(8))) == [generate(seed) for seed in range(8)]


def test_fighting_over_a_sequence_leaves_it_as_one_thread_would():
    contested, alone = start(repetition_penalty=1.2), start(repetition_penalty=1.2)
    contexts = [Context(), Context()]

    def fight(index):
        for step in range(200):
            with contextlib.suppress(tokdraw.InUseError):
                if step % 3:
                    contexts[index % 2].next(ROW, contested)
                else:
                    contexts[index % 2].verify(ROWS[:2], contested, [7])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fight, range(4)))
    assert contested.output
    assert contested.output == [contexts[0].next(ROW, alone) for _ in contested.output]


def test_a_call_keeps_its_arguments_alive():
    context, sampler, shared = Context(), Sampler(Vocab(SIZE), typical_p=0.9, seed=1), []
    mask = tokdraw.pack_mask(range(SIZE))
    expected = context.sample(ROW, Sequence(sampler)).token

    def replace():
        shared[:] = [Sequence(sampler) for _ in range(16)]

    replace()
    with meanwhile(replace):
        for _ in range(10):
            results = context.sample(ROWS, shared, masks=[bytearray(mask) for _ in range(16)])
            assert {result.token for result in results} == {expected}


def test_a_context_survives_fork():
    script = """
import os, sys, tokdraw
context, sampler = tokdraw.Context(threads=3), tokdraw.Sampler(tokdraw.Vocab(99))
sequences = [tokdraw.Sequence(sampler, seed=seed) for seed in range(8)]
draw = lambda: [result.token for result in context.sample([[0.0] * 99] * 8, sequences)]
before = draw()
if os.fork() == 0:
    same = draw() == before
    del context
    sys.exit(0 if same else 1)
assert os.wait()[1] == 0 and draw() == before
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
