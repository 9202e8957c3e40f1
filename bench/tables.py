"""The generated blocks of docs/performance.md and the README."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from results import COMMON, Result, Results, find

PEERS = ["llama.cpp", "transformers"]
TITLES = COMMON | {
    "mask": "top-k, half masked",
    "top-k:bf16": "top-k, bf16",
    "logprobs": "top-k, 20 raw log-probabilities",
    "top-n-sigma": "top-n-sigma 1",
    "xtc": "XTC 0.1, always",
    "dynatemp": "dynamic temperature 0.5-1.5",
    "mirostat-1": "mirostat 1",
    "mirostat-2": "mirostat 2",
    "adaptive-p": "min-p, adaptive-p 0.5",
    "eta": "eta 0.0009",
    "top-h": "top-h 0.4",
}
CLIFF_TITLES = {
    "top-k-50000": "top-k 50,000",
    "top-p-0.9999": "top-p 0.9999",
    "temperature-5": "temperature 5",
    "mask-one": "one token allowed",
    "equal": "equal logits",
    "ascending": "ascending logits",
    "descending": "descending logits",
    "ties:bf16": "bf16, 25 distinct values",
}


def table(heads: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    heading, *body = ("| " + " | ".join(cells) + " |" for cells in [heads, *lines])
    return "\n".join([heading, "|---|" + "--:|" * (len(heads) - 1), *body])


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 3 else f"{value:.2f}"


def median(result: Result, contender: str = "tokdraw") -> str:
    return number(result.median(contender)) if contender in result.contenders else ""


def spread(result: Result) -> str:
    return f"{median(result)} ({number(result.own('p99'))})"


def distinct(values: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(values))


def headline(results: Results) -> str:
    names = ["greedy", "min-p", "top-k", "temperature", "top-p"]
    found = [find(results["synthetic"], setting=name, rows="peaked") for name in names]
    floors = [r.floors for r in found]
    return (
        "With warm caches and 128k synthetic logits, greedy, min-p, top-k, temperature and top-p "
        f"take {min(floors):.1f} to {max(floors):.1f} times as long as\nreading the row."
    )


def synthetic(results: Results) -> str:
    lines = []
    for name, title in TITLES.items():
        setting, colon, dtype = name.partition(":")
        line = [title]
        for shape in "peaked", "flat":
            r = find(results["synthetic"], setting=setting, rows=shape + colon + dtype)
            line += [spread(r), number(r.floors), *(median(r, peer) for peer in PEERS)]
        lines.append(line)
    return table(["setting", "peaked", "floors", *PEERS, "flat", "floors", *PEERS], lines)


def real_rows(results: Results) -> str:
    real = results["real"]
    models = [find(real, rows=rows) for rows in distinct(r.rows for r in real)]
    lines = [["floor", *(median(model, "floor") for model in models)]]
    for setting in distinct(r.setting for r in real):
        found = [find(real, rows=model.rows, setting=setting) for model in models]
        cells = (" / ".join(median(r, name) for name in ["tokdraw", *PEERS]) for r in found)
        lines.append([COMMON[setting], *cells])
    return table(["setting", *(f"{m.rows}, {m.columns:,}" for m in models)], lines)


def cliffs(results: Results) -> str:
    lines = []
    for name, title in CLIFF_TITLES.items():
        found = (r for r in results["cliffs"] if name in (r.setting, r.rows))
        worst = max(found, key=lambda r: r.floors)
        where = worst.rows if name == worst.setting else worst.setting
        lines.append([f"{title} ({where})", spread(worst), number(worst.floors)])
    return table(["case", "tokdraw", "floors"], lines)


def vocabularies(results: Results) -> str:
    sized = results["vocabularies"]
    settings = distinct(r.setting for r in sized)
    lines = []
    for rows in distinct(r.rows for r in sized):
        found = [find(sized, rows=rows, setting=setting) for setting in settings]
        title = f"{found[0].columns:,} {'bf16' if rows.endswith('bf16') else 'f32'}"
        lines.append([title, median(found[0], "floor"), *map(median, found)])
    return table(["vocabulary", "floor", *settings], lines)


def batches(results: Results) -> str:
    names = ["floor", "tokdraw", "two-threads", "llama.cpp"]
    lines = ([str(r.batch), *(median(r, name) for name in names)] for r in results["batches"])
    return table(["batch", "floor", "tokdraw", "two threads", "llama.cpp"], lines)


def histories(results: Results) -> str:
    kinds = {"text-history": "text-like", "equal-history": "equal"}
    lines = (
        [f"{r.history:,} {kinds[r.setting]}", number(r.own("first_token")), median(r)]
        for r in results["histories"]
    )
    return table(["prompt tokens", "first step", "later steps"], lines)


def marks(results: Results) -> str:
    floors = {(r.setting, r.rows): number(r.floors) for r in results["marks"]}
    settings, rows = (distinct(names) for names in zip(*floors, strict=True))
    lines = ([name, *(floors.get((name, each), "") for each in rows)] for name in settings)
    return table(["floors", *rows], lines)


def memory(results: Results) -> str:
    single = [r for part in results.values() for r in part if r.batch == 1 and r.history < 10_000]
    context = max(r.own("context_bytes") / r.columns for r in single if r.columns >= 128_000)
    if not context:
        return "This C library does not report the size of its heap."
    short = max(r.own("sequence_bytes") for r in single if r.setting == "penalties")
    long = (r for r in results["histories"] if r.setting == "text-history")
    return (
        f"A context holds at most {number(context)} bytes a token of a vocabulary of 128k or more. "
        f"A sequence with penalties over 1,024 tokens holds {short:,} bytes, whatever the "
        "vocabulary; the text-like prompts above take "
        + " and ".join(f"{r.own('sequence_bytes') / 1e6:.1f}" for r in long)
        + " MB."
    )


def all_tables(results: Results) -> dict[str, str]:
    makers = synthetic, real_rows, cliffs, vocabularies, batches, histories, memory, marks
    return {make.__name__: make(results) for make in makers}
