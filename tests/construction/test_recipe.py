import numpy as np
import pytest

from primezeta import InputError, Recipe, construct
from primezeta.tables.arms import ARMS, Arm
from primezeta.tables.limits import blocks_for_width


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"vocabulary": 1}, "at least 2"),
        ({"vocabulary": 4097, "blocks": 3}, r"blocks=4 \(width 32\) or more would do"),
        ({"vocabulary": 100, "blocks": 1}, "blocks=2"),
        ({"blocks": 2, "arm": "quota_only_injective"}, "blocks=3"),
        ({"vocabulary": 2049, "blocks": 3, "arm": "random_injective"}, "blocks=4"),
        ({"vocabulary": 2**22 + 1, "blocks": 8}, r"2\^22"),
        ({"blocks": 2049}, "2,048 blocks"),
        ({"vocabulary": 2**22, "blocks": 129}, r"2\^32 table values: at most 128 blocks"),
        ({"first_zero": 10**8 - 14}, r"100,000,001, over the limit of 10\^8"),
        ({"zero_stride": 10**30}, r"10\^8"),
        ({"zero_stride": 0}, "zero_stride must be at least 1"),
        ({"arm": "prime_zetta"}, "did you mean prime_zeta"),
        ({"arm": "prime_zeta:1"}, "has no seed"),
        ({"arm": "normal_null:4294967296"}, "0 to 4294967295"),
        ({"arm": "normal_null:-1"}, "0 to 4294967295"),
        ({"reserve": [4096]}, r"outside 0\.\.4095"),
        ({"reserve": ["<s>"]}, "needs a tokenizer"),
        ({"reserve": [1.5]}, "whole number"),
        ({"blocks": None}, "give blocks or a width"),
        ({"width": 40}, "disagree"),
        ({"vocabulary": None}, "give a vocabulary size"),
        ({"reserve": 5}, "list of ids"),
        ({"blocks": 4.0}, "whole number"),
        ({"threads": 0}, "at least 1"),
    ],
)
def test_impossible_settings_name_the_cause(settings, cause):
    with pytest.raises(InputError, match=cause):
        construct(**{"vocabulary": 4096, "blocks": 4} | settings)


def test_the_limits_themselves_are_allowed():
    assert Recipe(2**22, 128).width == 1024
    assert Recipe(2**18, 2048).quota == 1024
    assert Recipe(4096, 4, first_zero=10**8 - 15).zero_numbers[-1] == 10**8
    assert not Recipe(10**6, 2).is_injective
    assert not Recipe(10**6, 3, "xorshift_baseline").is_injective


def test_a_width_names_its_nearest_multiples_of_eight():
    assert blocks_for_width(768) == 96
    with pytest.raises(InputError, match="96 and 104"):
        blocks_for_width(100)


@pytest.mark.parametrize("kind", ARMS)
def test_an_arm_is_read_from_its_label(kind):
    arm = Arm.parse(f" {kind.upper()} ")
    assert Arm.parse(arm.label) == arm == Arm(kind)


def test_each_setting_gets_a_name_of_its_own():
    changes = [{}, {"first_zero": 2}, {"zero_stride": 2}, {"reserve": (1, 2)}, {"reserve": (2, 1)}]
    changes += [{"reserve": (12,)}, {"reserve": range(9)}, {"reserve": range(1, 10)}]
    changes += [{"ordinates_sha256": "a" * 64}, {"tokenizer_sha256": "a" * 64}]
    names = [Recipe(np.int64(4096), 4, **change).default_name for change in changes]
    assert names[:4] == ["v4096_b4", "v4096_b4_z2", "v4096_b4_s2", "v4096_b4_r1-2"]
    assert len(set(names)) == len(names)


def test_controls_without_phases_ignore_the_zeros():
    assert Recipe(99, 4, "random_injective", 7, 9) == Recipe(99, 4, "random_injective:0")
