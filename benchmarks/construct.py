"""`primezeta.construct` against a random `torch.nn.Embedding`, and against a tenth of the tokens.

python benchmarks/construct.py
"""

from functools import partial

import torch
from timing import best_times, verdict

import primezeta

AGAINST_EMBEDDING = 0.3
AGAINST_A_TENTH = 12


def table(vocabulary: int, blocks: int, arm: str = "prime_zeta") -> object:
    return primezeta.construct(vocabulary, blocks, arm).table


def main() -> None:
    table(4096, 4)
    print(f"construct ÷ nn.Embedding, target {AGAINST_EMBEDDING}")
    for vocabulary, blocks in ((50257, 96), (262144, 128)):
        random, built = best_times(
            partial(torch.nn.Embedding, vocabulary, 8 * blocks),
            partial(table, vocabulary, blocks),
            rounds=5,
        )
        print(
            f"{vocabulary:>8} × {blocks:<3} {built:.3f} s ÷ {random:.3f} s = {built / random:.3f}  "
            f"{verdict(built / random, AGAINST_EMBEDDING)}"
        )
    print(f"construct ÷ construct with a tenth of the tokens, target {AGAINST_A_TENTH}")
    for vocabulary, blocks in ((50257, 96), (262144, 128), (1048576, 8)):
        tenth, whole = best_times(
            partial(table, vocabulary // 10, blocks), partial(table, vocabulary, blocks), rounds=9
        )
        print(
            f"{vocabulary:>8} × {blocks:<3} {whole:.3f} s ÷ {tenth:.3f} s = {whole / tenth:.1f}  "
            f"{verdict(whole / tenth, AGAINST_A_TENTH)}"
        )


if __name__ == "__main__":
    main()
