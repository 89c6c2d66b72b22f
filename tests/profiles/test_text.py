import pytest
from hypothesis import given
from hypothesis import strategies as st

from profiles.base.files import read_text
from profiles.base.text import decode

SAVED_AS = [("", "utf-8"), *(("\ufeff", name) for name in ("utf-8", "utf-16-le", "utf-16-be"))]


@given(st.text("ab :#+-~{}\néüß€“привет你好🙂", max_size=30), st.sampled_from(SAVED_AS))
def test_short_unicode_is_never_misread(text, saved_as):
    mark, encoding = saved_as
    assert decode((mark + text).encode(encoding)) == text


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1250", "Příliš žluťoučký kůň úpěl ďábelské ódy."),
        ("cp1252", "Grüße aus München"),
        ("cp1254", "Yarın akşam görüşürüz, teşekkür ederim."),
    ],
)
def test_a_file_in_a_windows_code_page_is_read(tmp_path, encoding, text):
    (path := tmp_path / "SOUL.md").write_text(text, encoding=encoding)
    assert read_text(path) == text


def test_a_log_with_colour_codes_is_text():
    log = "\x1b[32mPASS\x1b[0m a.test.js\n" * 50
    assert decode(log.encode()) == log


@pytest.mark.parametrize("line", ["Le café est très agréable en été.", "Привет, как дела?"])
def test_one_stray_byte_does_not_garble_the_rest(line):
    data = line.encode() + b"\xff" + line.encode()
    assert decode(data, errors="replace") == f"{line}\ufffd{line}"
