import asyncio
import subprocess
import sys

import pytest
from docx import Document
from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject

from planfold_graphs.errors import ToolError


def save_pdf(path, *texts, password=None):
    pages = (f"BT /F1 12 Tf 20 200 Td ({text}) Tj ET" for text in texts)
    save_drawn_pdf(path, *pages, password=password)


def save_drawn_pdf(path, *drawings, password=None):
    def named(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    writer = PdfWriter()
    font = named(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for drawing in drawings:
        page, content = writer.add_blank_page(300, 300), StreamObject()
        content.set_data(drawing.encode())
        page[NameObject("/Resources")] = named(Font=named(F1=font))
        page.replace_contents(content)
    if password:
        writer.encrypt(password)
    writer.write(path)


def sources(shop, query, **options):
    return [hit["source"] for hit in shop.search_files(query, **options)]


def test_pages_join_to_the_whole_text(shop):
    text = "".join(f"Line {number} of the manual.\n" for number in range(1200))
    shop.save("docs/manual.md", text.encode("utf-16"))
    first = shop.read_file("docs/manual.md")
    assert (first["source"], first["page"], first["pages"]) == ("docs/manual.md", 1, 4)
    pages = [shop.read_file("docs/manual.md", page)["text"] for page in range(1, 5)]
    assert "".join(pages) == text
    assert all(page.endswith("\n") for page in pages)
    with pytest.raises(ToolError, match="pages 1 to 4"):
        shop.read_file("docs/manual.md", 5)


def test_html_gives_its_visible_text(shop):
    page = """<meta charset="windows-1251"><style>p {}</style><h1>Возврат</h1>
        <p>Within <b>30</b>\n days &amp; free.<script>track()</script>
        <table><tr><th></th><th>Days</th></tr><tr><td><p>Books</p></td><td>14</td></tr></table>"""
    shop.save("policy.html", page.encode("cp1251"))
    assert shop.read_file("policy.html")["text"].split("\n") == [
        "Возврат",
        "Within 30 days & free.",
        " | Days",
        "Books | 14",
    ]


def test_word_gives_headers_paragraphs_and_tables_in_order(shop):
    document = Document()
    document.sections[0].header.paragraphs[0].text = "Draft"
    document.add_paragraph("Refunds")
    left, right = document.add_table(1, 2).rows[0].cells
    left.text, right.text = "Books", "14 days"
    document.add_paragraph("Ask us.")
    document.save(shop.folder / "policy.docx")
    assert shop.read_file("policy.docx")["text"] == "Draft\n\nRefunds\nBooks | 14 days\nAsk us."


def test_a_pdf_marks_the_pages_that_have_no_text(shop):
    save_pdf(shop.folder / "terms.pdf", "Refunds take a week", "")
    text = shop.read_file("terms.pdf")["text"]
    assert text.startswith("Refunds take a week\n\n[Page 2 of the PDF holds no text")
    assert sources(shop, "refund") == ["terms.pdf"]


def test_unreadable_documents_are_named_and_do_not_stop_a_search(shop):
    save_pdf(shop.folder / "scan.pdf", "")
    save_pdf(shop.folder / "locked.pdf", "Refunds", password="secret")
    causes = {"scan.pdf": "OCR", "locked.pdf": "password"}
    for name, cause in {"a.docx": "damaged", "b.doc": "as DOCX", "c.pdf": "cannot be"}.items():
        shop.save(name, "not what its name says")
        causes[name] = cause
    for name, cause in causes.items():
        with pytest.raises(ToolError, match=f"{name}.*{cause}"):
            shop.read_file(name)
    shop.save("policy.txt", "Refunds take a week.")
    assert sources(shop, "refunds") == ["policy.txt"]
    assert shop.search_files("warranty") == []
    assert shop.notes[0].startswith("5 file(s) were not searched. a.docx")


def test_search_ranks_passages(shop):
    filler = "The shop opens at nine and closes at five.\n\n" * 100
    shop.save("handbook.md", f"{filler}Damaged goods are refunded in full.\n\n{filler}")
    shop.save("shipping.md", "Goods leave on Mondays.")
    best, other = shop.search_files("What is the refund for damaged goods?")
    assert (best["source"], other["source"]) == ("handbook.md", "shipping.md")
    assert "refunded in full" in best["text"]
    assert len(best["text"]) <= 1000
    assert len(shop.search_files("shop", limit=3)) == 3


def test_a_word_that_most_passages_hold_counts_last(shop):
    for name, text in {"a": "shop", "b": "shop", "c": "shop refund", "d": "other"}.items():
        shop.save(f"{name}.txt", text)
    assert sources(shop, "shop refund", limit=1) == ["c.txt"]
    assert sources(shop, "shop refund") == ["c.txt", "a.txt", "b.txt"]


@pytest.mark.parametrize(
    ("query", "source"),
    [
        ("CAFE", "a.txt"),
        ("Straße", "a.txt"),
        ('"café" AND (NOT x* NEAR: -', "a.txt"),
        ("退款政策是什么", "b.txt"),
        ("warranty", "warranty.txt"),
        ("lodz", "c.txt"),
        ("كتب", "c.txt"),
        ("שלום", "c.txt"),
        ("еще", "c.txt"),
        ("zeppelin", "server.log"),
    ],
)
def test_search_takes_any_wording(shop, query, source):
    shop.save("a.txt", "Le cafe\u0301, Hauptplatz STRASSE")
    shop.save("b.txt", "我们的退款政策为三十天。")
    shop.save("warranty.txt", "Two years.")
    shop.save("c.txt", "Łódź كَتَبَ שָׁלוֹם ещё")
    if source == "server.log":
        shop.save(source, "GET /index.html 200\n" * 60_000 + "zeppelin landed\n")
    assert sources(shop, query) == [source]


def test_the_index_follows_changes_and_mends_itself(shop):
    note = shop.save("note.txt", "apples")
    assert sources(shop, "apples") == ["note.txt"]
    shop.save("note.txt", "pears")
    assert (sources(shop, "apples"), sources(shop, "pears")) == ([], ["note.txt"])
    note.rename(shop.folder / "moved.txt")
    assert sources(shop, "pears") == ["moved.txt"]
    next(shop.cache.glob("*/search*.sqlite")).write_bytes(b"damaged" * 1000)
    assert sources(shop, "pears") == ["moved.txt"]


def test_processes_share_one_cache(shop):
    for number in range(50):
        shop.save(f"{number}.txt", "apples")
    shop.save("t.csv", "n\n7\n")
    script = """if True:
        import pathlib, sys
        from planfold.tools.files import file_tools
        folder, cache = map(pathlib.Path, sys.argv[1:])
        tools = {tool.name: tool for tool in file_tools(folder, cache_folder=cache)}
        print(len({hit["source"] for hit in tools["search_files"]("apples", 50)}))
        print(tools["sql"]("FROM t")[0]["n"])
    """
    command = [sys.executable, "-c", script, shop.folder, shop.cache]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert [process.communicate()[0].split() for process in processes] == [["50", "7"]] * 3


def test_the_planner_is_shown_some_of_the_documents(shop):
    for number in range(25):
        shop.save(f"note{number:02}.md", "text")
    shop.save("data.csv", "a\n1\n")
    briefing = asyncio.run(shop.tools["read_file"].briefing())
    assert briefing.startswith("Documents: note00.md, ")
    assert briefing.endswith("note19.md, and 5 more")
