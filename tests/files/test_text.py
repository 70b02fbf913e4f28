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


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Привет, мир", "cp1251"),
        ("退款政策说明", "gbk"),
        ("Wrocław", "cp1250"),
        ("Η παραγγελία στάλθηκε χθες", "cp1253"),  # noqa: RUF001
        ("주문은 사흘 안에 배송됩니다", "cp949"),
        ("a,b\n" * 300_000 + "Москва,столица России", "cp1251"),
        ('<meta charset="windows-1251"> Größe', "utf-8"),
        ("# coding: latin-1\nGröße", "utf-8"),
    ],
    ids=lambda value: ascii(value[-12:]),
)
def test_other_code_pages_are_recognised(text, encoding):
    assert decode_text(text.encode(encoding), "f") == text


def test_a_given_encoding_overrules_the_guess_but_not_unicode():
    text = "“Cœur” isn\u2019t £5/m³… ¿Qué? Škoda—Größe"
    for saved in ("cp1252", "utf-8", "utf-16"):
        assert decode_text(text.encode(saved), "f", "cp1252") == text


def test_a_guess_is_logged(tmp_path, caplog):
    (tmp_path / "plan.yaml").write_bytes("goal: Привет, мир".encode("cp1251"))
    read_text(tmp_path / "plan.yaml")
    assert "guessed to be Windows-1251, which gives 'Привет', 'мир'" in caplog.text


@pytest.mark.parametrize("tail", ["é", "\r\n"])
def test_a_character_across_two_chunks_is_whole(tail):
    start = "a" * (2**20 - 1)
    assert decode_text((start + tail).encode(), "f") == start + tail.replace("\r", "")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (TEXT.encode("utf-16")[:-1], "cut short"),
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
