import math
from dataclasses import replace

import numpy as np
import pytest

from primezeta import construct, load
from rootless import rootless_arms, rootless_book  # noqa: F401


@pytest.mark.parametrize("blocks", [3, 8, 12])
def test_a_table_of_roots_has_one_over_the_root_of_its_width(blocks):
    assert construct(50, blocks, "random_injective").scale == 1 / math.sqrt(8 * blocks)


@pytest.mark.usefixtures("rootless_arms")
def test_the_scale_gives_rows_of_unit_length(tmp_path):
    book = rootless_book(300, 4)
    assert np.square(book.scale * book.table).sum(axis=1).mean() == pytest.approx(1, rel=1e-12)
    assert load(book.save(tmp_path / "book")).scale == book.scale
    assert replace(book, table=np.full((40, 2**14), -128, np.int8)).scale == 2**-14
