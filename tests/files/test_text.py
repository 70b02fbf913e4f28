import pytest

from planfold.text import decode_text, read_text
from planfold_graphs.errors import ConfigError

TEXT = 'name = "Zoë, 5 €"\nnext = 1\n'


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_every_way_of_saving_gives_the_same_text(encoding, line_end):
    assert decode_text(TEXT.replace("\n", line_end).encode(encoding), "f") == TEXT


def test_western_signs_are_not_taken_for_another_code_page():
    text = "“Cœur” isn\u2019t £5/m³… ¿Qué? Škoda—Größe"
    assert decode_text(text.encode("cp1252"), "f") == text


def test_a_file_that_two_programs_wrote_to_keeps_both_parts():
    assert decode_text(TEXT.encode() + TEXT.encode("cp1252"), "f") == TEXT * 2


@pytest.mark.parametrize("tail", ["é", "\r\n"])
def test_a_character_across_two_chunks_is_whole(tail):
    start = "a" * (2**20 - 1)
    assert decode_text((start + tail).encode(), "f") == start + tail.replace("\r", "")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("Привет, мир".encode("cp1251"), "Save it as UTF-8"),
        ("退款政策说明".encode("gbk"), "Save it as UTF-8"),
        ("Müller".encode("mac_roman"), "Save it as UTF-8"),
        ("Köln".encode("cp850"), "Save it as UTF-8"),
        ("Wrocław".encode("cp1250"), "Save it as UTF-8"),
        (TEXT.encode("utf-16")[:-1], "Save it as UTF-8"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0", "binary"),
    ],
)
def test_other_bytes_are_refused(data, cause):
    with pytest.raises(ConfigError, match=rf"notes\.txt.*{cause}"):
        decode_text(data, "notes.txt")


def test_a_path_that_is_no_file_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"plan\.json does not exist"):
        read_text(tmp_path / "plan.json")
    with pytest.raises(ConfigError, match="is a folder"):
        read_text(tmp_path)
