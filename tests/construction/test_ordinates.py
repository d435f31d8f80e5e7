import hashlib
import shutil
import sqlite3

import pytest

from construction.expected import EXPECTED, entry_for
from primezeta import DamagedFileError, InputError, VerificationError, construct
from primezeta.tables.sources.zeta import certified, ordinates
from primezeta.tables.sources.zeta.ordinates import pinned_ordinates, read_ordinates, zeta_ordinates
from primezeta.workflow.jobs.publish import audit_ordinate

FIRST = {1: "14.134725142", 2: "21.022039639", 3: "25.010857580"}


def test_the_pinned_file_has_the_published_digest():
    content = "".join(f"{ordinate}\n" for ordinate in pinned_ordinates()).encode()
    assert hashlib.sha256(content).hexdigest() == EXPECTED["ordinates_sha256"]


def test_a_changed_pinned_file_is_refused(tmp_path, monkeypatch):
    copy = shutil.copytree(ordinates.PINNED_FILE.parent, tmp_path / "data") / "ordinates.txt"
    copy.write_text(copy.read_text().replace("14.134725142", "14.134725143"))
    monkeypatch.setattr(ordinates, "PINNED_FILE", copy)
    with pytest.raises(DamagedFileError, match="digest"):
        pinned_ordinates.__wrapped__()


def test_the_audit_notices_a_last_digit():
    audit_ordinate(2, FIRST[2])
    with pytest.raises(VerificationError, match="zero 2 is pinned as"):
        audit_ordinate(2, "21.022039638")


def test_certified_zeros_agree_with_the_pins_and_with_odlyzko():
    assert certified.certify(512) == pinned_ordinates()[511]
    assert certified.certify(2, precision=20) == FIRST[2]
    assert zeta_ordinates([100000]) == {100000: "74920.827498994"}


def test_zeros_are_computed_once_with_progress(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PRIMEZETA_CACHE", str(tmp_path))
    monkeypatch.setattr("primezeta._util.terminal.QUIET_SECONDS", 0)
    first = zeta_ordinates(range(500, 540))
    assert "Certifying zeta zeros: 27 of 27" in capsys.readouterr().err
    monkeypatch.setattr(certified, "certify", None)
    assert zeta_ordinates(range(500, 540)) == first


def test_a_damaged_cache_never_gives_a_wrong_zero(tmp_path, monkeypatch):
    monkeypatch.setenv("PRIMEZETA_CACHE", str(tmp_path))
    right = zeta_ordinates([513])
    with sqlite3.connect(certified.cache_file()) as cache:
        cache.execute("UPDATE zeros SET text = '828.340174301'")
    cache.close()
    assert zeta_ordinates([513]) == right
    certified.cache_file().write_text("junk" * 100)
    assert zeta_ordinates([513]) == right
    assert right[513].encode() in certified.cache_file().read_bytes()


def test_zeros_are_certified_without_a_cache(tmp_path, monkeypatch, capsys):
    right = zeta_ordinates([513])
    (tmp_path / "a file").touch()
    monkeypatch.setenv("PRIMEZETA_CACHE", str(tmp_path / "a file" / "cache"))
    assert zeta_ordinates([513]) == right
    assert "cannot be cached" in capsys.readouterr().err


@pytest.mark.parametrize(
    "content",
    [
        "    14.134725142\n    21.022039639\n    25.010857580\n",
        "1 14.1347251417346937904572519835625\n2 21.02203963877155499\n3 25.01085758014568876",
        "\ufeff14.134725142\r\n\r\n21.022039639\r\n25.01085758\r\n\r\n",
        "14.134725142\r21.022039639\r25.010857580\r",
        "The first 3 zeros\nn,gamma\n1,14.134725142\n2,21.022039639\n,\n3,25.010857580,\n",
        '"n";"gamma"\n"1";"14.134725142"\n"2";"21.022039639"\n"3";"25.010857580"\n',
        "# n\tgamma\n1\t1.4134725142E+01\n2\t2.1022039639e1 # second\n3\t25.010857580\n",
        "1.0e+00 1.4134725142e+01\n2.0e+00 2.1022039639e+01\n3.0e+00 2.501085758e+01\n",
        "Zeros with Re s = 0.5, v1.2\n14.134725142,\n21.022039639,\n25.010857580,\n",
        "1. 14.134725142\n2: 21.022039639\n3 | 25.010857580\n",
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    (tmp_path / "zeros").write_bytes(content.encode())
    assert read_ordinates(tmp_path / "zeros") == FIRST


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no ordinates"),
        (b"14,134725142\n21,022039639\n", "line 1.*decimal comma"),
        (b"1;14,134725142\n", "decimal comma"),
        (b"14.13472514x\n21.022039639\n", "line 1.*not an ordinate"),
        (b"l4.134725142\n21.022039639\n", "line 1.*not an ordinate"),
        *((f"1{end}\n2{end}\n".encode(), "is missing") for end in (*",;\t|.", ".0,", ',""')),
        *(
            (f"{first}\n21.02\n25.01\n".encode(), "line 1.*a title or an ordinate")
            for first in (
                "Zero 1: 14.13",
                "first = 14",
                "zero 1 14",
                "l4.13",
                "14.l3",
                "~14.1 or so",
            )
        ),
        (b"n\n1\n2\n3\n", "only counts from 1"),
        (b"Zero 1: 14.13\n2 21.02\n", "a title or an ordinate"),
        (b"Zero 1: 14.13\nZero 2: 21.02\n", "a title or an ordinate"),
        (b"gamma\nNaN\n21.02\n", "line 2.*not an ordinate"),
        (b"14.13\n#N/A\n25.01\n", "line 2.*not an ordinate"),
        (b"14.134725142\nnan\n", "line 2"),
        (b"-14.134725142\n", "not an ordinate"),
        (b"14.134725142 21.022039639\n", "not an ordinate"),
        (b"21.022039639\n14.134725142\n", "must rise"),
        (b"1 14.134725142\n1 21.022039639\n", "must rise"),
        (b"1 14.134725142\n21.022039639\n", "all of them, or none"),
        (b"0 14.134725142\n", "count from 1"),
        (b"267653395648.8\n", "limit"),
        ("14.134725142".encode("utf-16"), "UTF-8"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
)
def test_unusable_files_name_the_cause(tmp_path, content, cause):
    (tmp_path / "zeros").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_ordinates(tmp_path / "zeros")


@pytest.mark.parametrize("title", ["My 2 numbers", "Saved 2024-01-05 12:30", "zeros1.txt", "Set 2"])
def test_whole_numbers_under_a_plain_title_are_ordinates(tmp_path, title):
    (tmp_path / "zeros").write_text(f"{title}\n10\n20\n")
    assert read_ordinates(tmp_path / "zeros") == {1: "10.000000000", 2: "20.000000000"}


def test_an_index_is_the_zero_number(tmp_path):
    file = tmp_path / "zeros"
    file.write_text("".join(f"{n} {pinned_ordinates()[n - 1]}\n" for n in range(40, 500)))
    book = construct(1500, 5, "normal_null:2", first_zero=50, zero_stride=7, ordinates=file)
    assert book.digest == entry_for("v1500_b5_z50_s7/normal_null_seed_2")["table_sha256"]
    assert "own ordinates" in str(book.recipe)
    with pytest.raises(InputError, match=r"numbers 40 to 499\) lack zero 1"):
        construct(1500, 5, ordinates=file)
