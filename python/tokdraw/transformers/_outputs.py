"""What tokdraw adds to transformers' output: tensors, since a pipeline passes on nothing else."""

import torch
from torch.nn.utils.rnn import pad_sequence

from ._hooks import Row


def logprob_tensors(rows: list[Row]) -> dict[str, torch.Tensor]:
    steps = max(len(row.drawn) for row in rows)
    most = max((len(each.best) for row in rows for each in row.drawn), default=0)
    drawn = torch.zeros(len(rows), steps)
    tokens = torch.full((len(rows), steps, most), -1)
    values = torch.full((len(rows), steps, most), -torch.inf)
    for index, row in enumerate(rows):
        for step, each in enumerate(row.drawn):
            drawn[index, step], count = each.logprob or 0, len(each.best)
            tokens[index, step, :count] = torch.tensor([token for token, _ in each.best])
            values[index, step, :count] = torch.tensor([value for _, value in each.best])
    return {"token_logprobs": drawn, "top_tokens": tokens, "top_logprobs": values}


def kept_tensors(rows: list[Row]) -> dict[str, torch.Tensor]:
    """A row's kept sets follow each other, since one large set would make a dense tensor of all."""
    counts, tokens, values = [], [], []
    for row in rows:
        results = [each.kept for each in row.drawn if each.kept is not None]
        pairs = [pair for result in results for pair in result.kept or []]
        counts.append(torch.tensor([result.survivors for result in results], dtype=torch.long))
        tokens.append(torch.tensor([token for token, _ in pairs], dtype=torch.long))
        values.append(torch.tensor([value for _, value in pairs]))
    return {
        "kept_counts": pad_sequence(counts, batch_first=True),
        "kept_tokens": pad_sequence(tokens, batch_first=True, padding_value=-1),
        "kept_logprobs": pad_sequence(values, batch_first=True, padding_value=-torch.inf),
    }
