"""tokdraw's sampling in plain Python, written from docs/arithmetic.md alone. Start a port here.

It has the common penalties and stages, and takes no shortcut: it sorts the whole row, and gives
every survivor its noise. tests/cli/test_standalone.py holds it to the two files beside it.
"""

import math
import struct
from collections import Counter
from itertools import accumulate

# ---- Functions. libm's exp and log differ between machines, and these do not.

LN2 = float.fromhex("0x1.62e42fefa39efp-1")
LN2_REST = float.fromhex("0x1.abc9e3b39803fp-56")
LOG2E = float.fromhex("0x1.71547652b82fep+0")
SQRT2 = float.fromhex("0x1.6a09e667f3bccp+0")
EXP_POLYNOMIAL = [1 / math.factorial(k) for k in range(13, -1, -1)]
LOG_POLYNOMIAL = [2 / k for k in range(21, 0, -2)]
WEIGHT_COEFFICIENTS = """0x1.fde5fde306800p+23 0x1.445c844924c80p+27 0x1.5d8a85ff8ce60p+30
    0x1.3b29f39cfb476p+33 0x1.c6b08ac06a550p+35 0x1.ebfbe077877a4p+37 0x1.62e42ff0e1923p+39
    0x1p+40"""  # of 2^(40 + r), for r from -1/2 to 1/2
WEIGHT_POLYNOMIAL = [float.fromhex(c) for c in WEIGHT_COEFFICIENTS.split()]


def f32(x):
    return struct.unpack("f", struct.pack("f", x))[0]


def fma(a, b, c):
    """a b + c, rounded once: integers are exact, and their quotient is correctly rounded."""
    (a, a_over), (b, b_over), (c, c_over) = (float(x).as_integer_ratio() for x in (a, b, c))
    return (a * b * c_over + c * a_over * b_over) / (a_over * b_over * c_over)


def horner(coefficients, r):
    s = 0.0
    for c in coefficients:
        s = fma(s, r, c)
    return s


def exp(x):
    if not -708 <= x <= 709:
        return 0.0 if x < 0 else math.inf
    n = int(fma(x, LOG2E, 1.5 * 2**52) - 1.5 * 2**52)  # doubles of that size are whole numbers
    return math.ldexp(horner(EXP_POLYNOMIAL, fma(n, -LN2_REST, fma(n, -LN2, x))), n)


def log(x):
    m, n = math.frexp(x)
    if 2 * m <= SQRT2:
        m, n = 2 * m, n - 1
    s = (m - 1) / (m + 1)
    return fma(n, LN2, horner(LOG_POLYNOMIAL, s * s) * s)


def weight(depth, divisor=1.0):
    """2^40 e^(depth / divisor) as an integer, so that a sum does not depend on its order."""
    x = max(depth * (LOG2E / divisor), -64)
    n = round(x)
    return round(math.ldexp(horner(WEIGHT_POLYNOMIAL, x - n), n))


# ---- Noise: a function of the seed, the position and the token, with no state.


def philox(counter, seed):
    """Philox4x32-10, as two numbers of 64 bits."""
    a, b, c, d = counter
    k0, k1 = seed % 2**32, seed >> 32
    for _ in range(10):
        p, q = 0xD2511F53 * a, 0xCD9E8D57 * c
        a, b, c, d = (q >> 32) ^ b ^ k0, q % 2**32, (p >> 32) ^ d ^ k1, p % 2**32
        k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return a << 32 | b, c << 32 | d


def exponential(bits):
    return -log(1 - ((bits >> 12) + 0.5) / 2**52)


def arrival(token, seed, position, choice_index):
    """Exponential with mean 1. One token in each group of 64 is first, and the rest follow it."""
    group, place = divmod(token, 64)
    step = (position % 2**32, choice_index)
    group_bits = philox((group // 2, 0, *step), seed)[group % 2]
    earliest = exponential(group_bits) / 64
    if place == group_bits % 64:
        return earliest
    return earliest + exponential(philox((token, 1, *step), seed)[0])


# ---- Cuts. Each takes the scores z and the weights, best first, and says how many stay.


def within_ratio(ratio, z):
    least = log(min(ratio, 1))
    return sum(score >= least for score in z)


def nucleus(share, weights):
    target = min(max(math.ceil(share * sum(weights)), 1), sum(weights))
    return next(n for n, mass in enumerate(accumulate(weights), 1) if mass >= target)


CUTS = {
    "top_k": lambda k, z, weights: k,
    "top_p": lambda p, z, weights: nucleus(p, weights),
    "min_p": lambda m, z, weights: within_ratio(m, z),
    "top_a": lambda a, z, weights: within_ratio(a / (sum(weights) / 2**40), z),
    "epsilon_cutoff": lambda eps, z, weights: within_ratio(eps * (sum(weights) / 2**40), z),
}
STAGES = ["temperature", *CUTS]
PENALTIES = ["repetition_penalty", "frequency_penalty", "presence_penalty"]
SETTINGS = {*STAGES, *PENALTIES, "order", "seed", "choice_index", "position_offset"}


# ---- One step: penalties, stages, the draw.


def penalised(logits, history, settings):
    logits = list(logits)
    repetition = f32(settings.get("repetition_penalty", 1))
    frequency, presence = settings.get("frequency_penalty", 0), settings.get("presence_penalty", 0)
    for token, count in Counter(history).items():
        logit = logits[token]
        logit = f32(logit / repetition if logit > 0 else logit * repetition)
        logits[token] = f32(logit + f32(-(count * frequency + presence)))
    return logits


def sample(logits, history, settings):
    """The next token, from finite f32 logits. `settings` names only what is on, and the seed."""
    logits = penalised(logits, history, settings)
    alive = sorted(range(len(logits)), key=lambda token: (-logits[token], token))
    if settings.get("temperature") == 0:
        return alive[0]

    depth = [logit - logits[alive[0]] for logit in logits]
    divisor = 1.0
    for stage in settings.get("order", STAGES):
        if stage == "temperature":
            divisor *= settings.get(stage, 1)
        elif stage in settings:
            z = [depth[token] / divisor for token in alive]
            weights = [weight(depth[token], divisor) for token in alive]
            alive = alive[: CUTS[stage](settings[stage], z, weights)]

    # Gumbel-max: -log of an exponential is Gumbel noise, and the best noisy score is a sample.
    position = settings.get("position_offset", 0) + len(history)
    noise = (settings["seed"], position, settings.get("choice_index", 0))
    return max(sorted(alive), key=lambda t: depth[t] / divisor - log(arrival(t, *noise)))
