import mpmath
import pytest
import torch
from torch.testing import assert_close

from primezeta.nn import ZetaPositionalEncoding

# Zeros 1 to 4, from Odlyzko's table.
ZEROS = (14.134725142, 21.022039639, 25.010857580, 30.424876126)


def test_ordinates_are_those_of_the_codebook():
    assert ZetaPositionalEncoding(8).ordinates == ZEROS
    assert ZetaPositionalEncoding(4, first_zero=2, zero_stride=2).ordinates == ZEROS[1::2]
    assert ZetaPositionalEncoding(2, first_zero=1000).ordinates == (1419.422480946,)


@pytest.mark.parametrize(("spacing", "scale"), [("log", 1), ("linear", 0.25)])
def test_additive_values_hold_at_far_positions(spacing, scale):
    positions = [1, 2, 1000, 10**6]
    with mpmath.workdps(30):
        times = [mpmath.log(n) if spacing == "log" else mpmath.mpf(n) for n in positions]
        waves = (mpmath.sin, mpmath.cos)
        expected = [[float(f(g * t * scale)) for g in ZEROS for f in waves] for t in times]
    encoding = ZetaPositionalEncoding(8, spacing=spacing, scale=scale)
    result = encoding(torch.ones(4, 8), torch.tensor(positions))
    assert_close(result, 1 + torch.tensor(expected), rtol=0, atol=2e-7)


def test_rotary_is_multiplication_by_n_to_the_i_gamma():
    x = torch.randn(2, 5, 8, dtype=torch.float64)
    turns = torch.arange(1.0, 6).double()[:, None] ** (1j * torch.tensor(ZEROS, dtype=x.dtype))
    expected = torch.view_as_real(torch.view_as_complex(x.reshape(2, 5, 4, 2)) * turns)
    assert_close(ZetaPositionalEncoding(8, "rotary")(x), expected.flatten(-2))


@pytest.mark.parametrize(("spacing", "moved"), [("log", [6, 21]), ("linear", [12, 17])])
def test_rotary_attention_depends_on_the_ratio_or_the_difference(spacing, moved):
    rotary, pair = ZetaPositionalEncoding(8, "rotary", spacing=spacing), torch.randn(2, 8)
    before, after = (rotary(pair, torch.tensor(at)).prod(0).sum() for at in ([2, 7], moved))
    assert_close(before, after)


@pytest.mark.parametrize("form", ["additive", "rotary"])
def test_offsets_batches_axes_and_layouts(form):
    encoding, x = ZetaPositionalEncoding(8, form), torch.randn(2, 3, 5, 8)
    whole = encoding(x)
    assert_close(encoding(x[:, :, 3:], offset=3), whole[:, :, 3:])
    from_zero = torch.stack([torch.arange(5), torch.arange(5) + 4])
    expected = torch.stack([whole[0], encoding(x[1], offset=4)])
    assert_close(encoding(x, from_zero, offset=1), expected)
    assert_close(
        ZetaPositionalEncoding(8, form, seq_dim=1)(x.transpose(1, 2)), whole.transpose(1, 2)
    )
    halves = [0, 2, 4, 6, 1, 3, 5, 7]
    assert_close(ZetaPositionalEncoding(8, form, layout="half")(x[..., halves]), whole[..., halves])


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.bfloat16])
def test_an_offset_is_not_added_in_the_type_of_the_positions(dtype):
    layer, x = ZetaPositionalEncoding(4), torch.zeros(3, 4)
    positions = torch.tensor([1, 2, 3], dtype=dtype)
    assert torch.equal(layer(x, positions, offset=70_000), layer(x, offset=70_000))
