"""What formatting and place mean in a document is kept in its text."""

from email.message import EmailMessage

import pytest
from docx import Document
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from pptx import Presentation
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from tests.files.test_documents import save_drawn_pdf


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("<s>40</s> 25", "[struck out: 40] 25"),
        ('<b style="text-decoration: line-through">40</b> 25', "[struck out: 40] 25"),
        ("<style>.was {text-decoration:line-through}</style><i class=was>4</i>", "[struck out: 4]"),
        ("<style>#was {text-decoration:line-through}</style><i id=was>4</i>", "[struck out: 4]"),
        ('<b hidden>9</b><b style="display:none">8</b>5', "[hidden: 9] [hidden: 8] 5"),
        ("10<sup>2</sup> m", "10^2 m"),
        ("<table><tr><td colspan=2>a<td>1<tr><td>b<td>c<td>2</table>", "a |  | 1\nb | c | 2"),
        ("<table><tr><td>a<td rowspan=2>9<tr><td>b</table>", "a | 9\nb | (merged with above)"),
    ],
)
def test_html(shop, page, text):
    shop.save("a.html", page)
    assert shop.read_file("a.html")["text"] == text


def test_word_repeats_a_label_that_spans_rows_and_follows_styles(shop):
    document = Document()
    document.styles["Quote"].font.strike = True
    document.add_paragraph("No refunds", style="Quote")
    table = document.add_table(2, 2)
    table.cell(0, 0).merge(table.cell(1, 0)).text = "North"
    table.cell(0, 1).text, table.cell(1, 1).text = "5", "12"
    document.save(shop.folder / "a.docx")
    assert shop.read_file("a.docx")["text"] == "[struck out: No refunds]\nNorth | 5\nNorth | 12"


def test_word_marks_a_figure_that_is_raised_by_its_position(shop):
    document = Document()
    shift = OxmlElement("w:position", {qn("w:val"): "8"})
    document.add_paragraph("250").add_run("1").element.get_or_add_rPr().append(shift)
    document.save(shop.folder / "a.docx")
    assert shop.read_file("a.docx")["text"] == "250^1"


def test_slides_give_their_tables_charts_and_notes(shop):
    deck, box = Presentation(), (0, 0, 10**6, 10**6)
    slide = deck.slides.add_slide(deck.slide_layouts[6])
    table = slide.shapes.add_table(1, 3, *box).table
    table.cell(0, 0).merge(table.cell(0, 1))
    table.cell(0, 0).text, table.cell(0, 2).text = "Delivery", "15"
    figures = CategoryChartData()
    figures.categories = ["Q1", "Q2"]
    figures.add_series("Sales", [3, 4])
    slide.shapes.add_chart(XL_CHART_TYPE.PIE, *box, figures)
    slide.notes_slide.notes_text_frame.text = "Go slowly"
    deck.save(shop.folder / "a.pptx")
    assert shop.read_file("a.pptx")["text"].split("\n") == [
        "[Slide 1]",
        "Delivery |  | 15",
        "Chart | Q1 | Q2",
        "Sales | 3.0 | 4.0",
        "Speaker's notes: Go slowly",
    ]


def test_mail_gives_its_richest_body_and_names_its_attachments(shop):
    mail = EmailMessage()
    mail["Subject"] = "Цена"
    mail.set_content("40 25")
    mail.add_alternative("<s>40</s> 25 zł", subtype="html", charset="iso-8859-2", cte="base64")
    mail.add_attachment(b"%PDF", maintype="application", subtype="pdf", filename="terms.pdf")
    shop.save("a.eml", bytes(mail).replace(b"base64\n", b"base64 \n"))
    assert shop.read_file("a.eml")["text"] == "Subject: Цена\n\n[struck out: 40] 25 zł"
    assert "'terms.pdf' was not read" in shop.notes[0]


def placed(*words):
    return " ".join(f"BT /F1 10 Tf {x} {y} Td ({text}) Tj ET" for x, y, text in words)


# The headings are set left and the amounts right, so that no amount is under its heading.
LEDGER = placed(
    *[(22, 200, "Entry"), (102, 200, "Debit"), (202, 200, "Credit")],
    *[(22, 180, "Rent"), (175, 180, "120"), (22, 160, "Sale"), (270, 160, "300")],
)


def test_a_ruled_table_in_a_pdf_goes_by_its_rules(shop):
    rules = [f"{x} 150 m {x} 215 l S" for x in (20, 100, 200, 295)]
    rules += [f"20 {y} m 295 {y} l S" for y in (150, 195, 215)]
    save_drawn_pdf(shop.folder / "a.pdf", " ".join([LEDGER, *rules]))
    assert shop.read_file("a.pdf")["text"] == "Entry | Debit | Credit\nRent | 120 |\nSale |  | 300"


def test_a_label_that_spans_rows_of_a_pdf_holds_for_each(shop):
    words = placed((22, 190, "North"), (102, 200, "Air"), (202, 200, "12"))
    words += " " + placed((102, 180, "Sea"), (202, 180, "5"))
    rules = [f"{x} 175 m {x} 215 l S" for x in (20, 100, 200, 295)]
    rules += [f"{x} {y} m 295 {y} l S" for x, y in ((20, 175), (100, 195), (20, 215))]
    save_drawn_pdf(shop.folder / "a.pdf", " ".join([words, *rules]))
    assert shop.read_file("a.pdf")["text"] == "North | Air | 12\nNorth | Sea | 5"


def test_cells_under_no_heading_keep_their_place(shop):
    save_drawn_pdf(shop.folder / "a.pdf", LEDGER)
    header, rent, sale = shop.read_file("a.pdf")["text"].split("\n")
    assert header.index("Debit") < rent.index("120") < header.index("Credit") < sale.index("300")


def test_a_line_through_a_price_in_a_pdf_strikes_it_and_one_below_does_not(shop):
    lines = "20 203 m 31 203 l S 35 198.5 m 46 198.5 l S"
    save_drawn_pdf(shop.folder / "a.pdf", f"{placed((20, 200, '40'), (35, 200, '25'))} {lines}")
    assert shop.read_file("a.pdf")["text"] == "[struck out: 40] 25"
