import pytest

from tonebench.tables.formats import read_text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("padding", ["\x1a", "\x00", "\x00" * 500], ids=["Ctrl-Z", "NUL", "block"])
@pytest.mark.parametrize("text", ["id,label\na,sad", "id,label\na,colère\n"])
def test_padding_at_the_end_of_a_file_is_dropped(text, padding, encoding):
    assert read_text((text + padding).encode(encoding), "table") == text
