import pytest

from planfold_graphs.errors import ToolError

CLEAN = (
    "name,code,amount,day\nZoë,007,1234.5,2024-01-31\nBob,120,-2,2024-02-03\nAl,033,7,2024-03-04\n"
)
HEADER, BODY = CLEAN.split("\n", 1)
ROWS = [
    {"name": "Zoë", "code": "007", "amount": 1234.5, "day": "2024-01-31"},
    {"name": "Bob", "code": "120", "amount": -2, "day": "2024-02-03"},
    {"name": "Al", "code": "033", "amount": 7, "day": "2024-03-04"},
]
SAVED = {
    "clean": CLEAN,
    "excel on windows": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "german": CLEAN.replace(",", ";").replace("1234.5", "1.234,5").encode("cp1252"),
    "french": "sep=;\n" + CLEAN.replace(",", ";").replace("1234.5", "1\u202f234,5"),
    "accountant": CLEAN.replace("1234.5", '"$1,234.50"').replace(",-2,", ",($2.00),"),
    "padded": CLEAN.replace(",", " , ").replace("ë", "e\u0308"),
    "fenced": f"```csv\n{CLEAN}```\n",
    "title": f"Sales\n\n{CLEAN}",
    "export details": f"Report,,,\nExported:,2024-05-01,,\nBy,Ann,,\n,,,\n{CLEAN}",
    "group names": f"Who,,What,\n{CLEAN}",
    "units": f"{HEADER}\n,,EUR,\n{BODY}",
    "empty rows": CLEAN.replace("\nBob", "\n\n  \n,,,\nBob"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "total and footer": f"{CLEAN}Total,,1239.5,\n\nPrinted by the till\n",
    "subtotals": CLEAN.replace("\nAl", "\nNorth Total,,1232.5,\nAl")
    + "South Total,,7,\nGrand Total,,1239.5,\nAverage,,413.17,\n",
    "total on top": f"{HEADER}\nTotal,,1239.5,\n{BODY}",
    "total with no label": f"{CLEAN},,1239.5,\n",
    "codes guarded for Excel": CLEAN.replace("007", '="007"'),
    "two files joined": CLEAN.replace("\nBob", f"\n{HEADER}\nBob"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_rows(shop, way):
    shop.save("Sales.CSV", SAVED[way])
    assert shop.sql("SELECT * FROM sales") == ROWS


def one_column(shop, values, mark=";"):
    rows = "".join(f'x{mark}"{value}"\n' for value in values)
    shop.save("t.csv", f"k{mark}v\n{rows}")
    return shop.column("SELECT v FROM t")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["31/01/2024", "01/02/2024"], ["2024-01-31", "2024-02-01"]),
        (["1/31/2024 1:05 PM", "1/2/2024"], ["2024-01-31 13:05:00", "2024-01-02 00:00:00"]),
        (["01.02.2024"], ["2024-02-01"]),
        (["3 Feb 2024", "October 5, 2024"], ["2024-02-03", "2024-10-05"]),
        (["2024-01-31T23:00:00-02:00"], ["2024-02-01 01:00:00+00:00"]),
        (["1.234", "0.5", "1e-3"], [1.234, 0.5, 0.001]),
        (["1.234", "0,5", "5-", "\N{MINUS SIGN}1,5"], [1234, 0.5, -5, -1.5]),
        (["1,234", "12,34,567", "1'000.5"], [1234, 1234567, 1000.5]),
        (["\uff11\uff12\uff0e\uff15", "\uff0d\uff13", "4"], [12.5, -3, 4]),
        (["Gate \uff11", "Gate 2"], ["Gate \uff11", "Gate 2"]),
        (["3", "n/a", "#DIV/0!"], [3, None, None]),
        (["NA", "DE"], ["NA", "DE"]),
        (["1 234", "12 500", "\N{EN DASH}7"], [1234, 12500, -7]),
        (["601 123 456", "722 000 111"], ["601 123 456", "722 000 111"]),
        (["1 234,50 Kč", "-7,00 Kč"], [1234.5, -7]),
        (["R$ 1.234,56", "R$ 80,-"], [1234.56, 80]),
        (["EUR 1'234.50", "EUR -7.00"], [1234.5, -7]),
        (["$(5.00)", "$ -", "$12"], [-5, None, 12]),
        (["7,5 %", "10 %"], [0.075, 0.1]),
        (["\u0661\u0662\u066b\u0665", "\u0664"], [12.5, 4]),
        (["Bus 12", "INV 7"], ["Bus 12", "INV 7"]),
        (["31. 1. 2024", "1. 2. 2024"], ["2024-01-31", "2024-02-01"]),
        (["2024年1月31日", "2024. 10. 1."], ["2024-01-31", "2024-10-01"]),
        (["TRUE", "false"], [True, False]),
        (["9007199254740993"], [9007199254740993]),
        (["12345678901234567890123"], ["12345678901234567890123"]),
        (["+4915112345678"], ["+4915112345678"]),
        (["12E3", "45E1"], ["12E3", "45E1"]),
    ],
)
def test_a_column_is_read_in_the_one_way_that_fits(shop, values, expected):
    assert one_column(shop, values) == expected


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (["01/02/2024", "03/04/2024"], "'01/02/2024' the day or the month"),
        (["1.234", "12"], "'1.234' the mark may be for decimals or for thousands"),
        (["1,234", "12"], "'1,234' the mark"),
        (["31/01/24", "01/02/24"], "such as '31/01/24'"),
        (["2024-01-31", "2024-02-30"], "because of '2024-02-30'"),
        (["$5", "€6"], r"mixes \$ and €"),
        (["Jan 2024", "Feb 2024"], "such as 'Jan 2024'"),
        (["5.00 CR", "6.00"], "mixes CR and bare numbers"),
        (["5,00 zł", "6,00 Kč"], "mixes Kč and zł"),
        (["31 de enero de 2024", "1 de mayo de 2024"], "such as '31 de enero"),
        (["9:30", "10:15"], "such as '9:30'"),
        (["5", "open", "open", "10", "open"], "because of 'open'"),
        (["5 kg", "12 kg"], "such as '5 kg'"),
        ([*map(str, range(30_000)), "about 3"], "because of 'about 3'"),
    ],
)
def test_a_doubtful_column_stays_text_and_is_not_added_or_ranked(shop, values, cause):
    shop.save("t.csv", "k;v\n" + "".join(f"x;{value}\n" for value in values))
    assert shop.column("SELECT v FROM t LIMIT 2") == values[:2]
    assert "v is text" in shop.briefing()
    for query in ("SELECT sum(v) FROM t", "SELECT max(v) FROM t"):
        with pytest.raises(ToolError, match=cause):
            shop.sql(query)


def test_a_doubtful_column_can_be_ranked_once_converted(shop):
    one_column(shop, ["9 kg", "10 kg"])
    for query in (
        "FROM t ORDER BY v",
        "SELECT k, v FROM t ORDER BY 2",
        "SELECT v FROM t ORDER BY ALL",
        "SELECT v AS weight FROM t ORDER BY weight",
        "SELECT max(v) AS v FROM t",
        "SELECT arg_max(k, v) FROM t",
        "SELECT rank() OVER (ORDER BY v) FROM t",
        "FROM t WHERE t.v > '5'",
        "FROM t WHERE v BETWEEN '1' AND '5'",
    ):
        with pytest.raises(ToolError, match="v is text"):
            shop.sql(query)
    assert shop.column("SELECT CAST(rtrim(v, ' kg') AS INT) AS v FROM t ORDER BY v") == [9, 10]


def test_a_clear_column_settles_its_neighbours(shop):
    shop.save("t.csv", "a;b;start;end\n1.234;0,5;01/02/2024;25/02/2024\n")
    assert shop.rows("FROM t") == [(1234, 0.5, "2024-02-01", "2024-02-25")]


def test_grouped_whole_numbers_stay_whole_and_versions_stay_text(shop):
    shop.save("t.csv", "n;version\n1.200.000;1.10\n3;1.1\n")
    assert "t(n BIGINT, version VARCHAR)" in shop.briefing()
    assert shop.rows("FROM t") == [(1_200_000, "1.10"), (3, "1.1")]


def test_a_point_is_decimal_in_a_comma_separated_file(shop):
    assert one_column(shop, ["1.234", "2.500"], mark=",") == [1.234, 2.5]


@pytest.mark.parametrize(
    ("text", "names", "count"),
    [
        ("1,Ann,5\n2,Bob,6\n", ["column1", "column2", "column3"], 2),
        (",name,city\n0,Ann,Oslo\n1,Bob,Rome\n", ["column1", "name", "city"], 2),
        ("name,,city\nAnn,x,Oslo\nBob,y,Rome\n", ["name", "column2", "city"], 2),
        ("country,2023,2024\nPeru,5,6\n", ["country", "2023", "2024"], 1),
        ("item,1,2,3,4,5,6\nx,7,9,8,7,9,8\n", ["item", *"123456"], 1),
        ("a,A,a_2\nx,y,z\n", ["a", "A_3", "a_2"], 1),
        ("name\nAnn\nBob; Al\n\nEve\nSam\n", ["name"], 4),
        ("firm,sales\nShell,5\nBP,6\nTotal,7\n", ["firm", "sales"], 3),
        ('name\tsize\n"Big" disk\t5"\n', ["name", "size"], 1),
        ("item,n\nSoap,1\nComb,1\nGel Total,2\nSoap,3\nGel Total,9\n", ["item", "n"], 5),
        ("name,n\nAnn,1\nBob,2\nMary Jane\n", ["name", "n"], 3),
        ("name,n\nAnn,1\nBob,2\n(2 rows)\n", ["name", "n"], 2),
        ("a,n,b\nx,1,u\ny,2,v\n\nPrinted by,Eve\n", ["a", "n", "b"], 2),
        ("a,n,b\nx,1,u\ny,2,v\n\nz,unknown,w\n", ["a", "n", "b"], 3),
        ("Report,Sales\nRows,2\nYear,2024\n\na,n,b\nx,1,u\ny,2,v\n", ["a", "n", "b"], 2),
        ("name,type\nid,number\ntitle,text\n", ["name", "type"], 2),
        ("item,a,b\nDesk,2000,2010\nLamp,5,6\n", ["item", "a", "b"], 2),
        ("name,n\nAnn,1\nBob,2\nEve\n", ["name", "n"], 3),
        ("name,n\r\r\nAnn,1\r\r\nBob,2\r\r\nEve,\r\r\n", ["name", "n"], 3),
        ("Account,12345\nPeriod,2024\n\nitem,n\nSoap,5\nComb,6\n", ["item", "n"], 2),
        ("# exported, by Ann\nitem,n\nSoap,5\n", ["item", "n"], 1),
        ("Sales\n\namount\n1\n2\n", ["amount"], 2),
        ("name,note,n\nAnn,,\nBob,,\nEve,late,3\n", ["name", "note", "n"], 3),
        ("name,n\nAnn,unknown\nBob,2\nEve,3\nSam,4\n", ["name", "n"], 4),
    ],
)
def test_no_data_row_is_taken_for_something_else(shop, text, names, count):
    shop.save("t.csv", text)
    rows = shop.sql("FROM t")
    assert (list(rows[0]), len(rows)) == (names, count)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\nx,1\nSmith, Ann,2\ny,3\n", "line 3 has 3 cells but the header has 2"),
        ("amount\n1,5\n2,5\n", "line 2 has 2 cells"),
        ('a,b\nx,1\n"open,2\ny,3\n', "line 3 has a quote that is not closed"),
        ("<!DOCTYPE html><title>Sign in</title>", "it holds a web page"),
        ("", "it is empty"),
    ],
)
def test_a_broken_file_names_its_cause_and_leaves_the_others(shop, text, cause):
    shop.save("bad.csv", text)
    shop.save("good.csv", CLEAN)
    with pytest.raises(ToolError, match=rf"bad\.csv: {cause}"):
        shop.sql("FROM bad")
    assert shop.sql("FROM good") == ROWS
    assert cause in shop.briefing()


def test_the_planner_is_told_what_was_left_out(shop):
    shop.save("t.csv", "Sales in thousands\n" + SAVED["total and footer"])
    briefing = shop.briefing()
    assert "t(name VARCHAR, code VARCHAR, amount DOUBLE, day DATE) 3 rows" in briefing
    for told in ("Sales in thousands", "Printed by the till", "totals of the other rows"):
        assert told in briefing


@pytest.mark.parametrize(
    "text",
    [
        "region,n\nNorth,10\nSouth,20\n\ncity,people,size\nOslo,7,big\nRome,5,big\n",
        "Sales\nregion,n\nNorth,10\nSouth,20\n\nTowns\n\ncity,people\nOslo,7\nRome,5\n",
        "Sales\nn,people\n10,0\n20,0\n\nTowns\nn,people\n1,7\n1,5\n",
        "region,n,,city,people\nNorth,10,,Oslo,7\nSouth,15,,Rome,5\nWest,5,,,\n",
    ],
)
def test_each_of_two_tables_has_a_name(shop, text):
    shop.save("t.csv", text)
    assert shop.column("SHOW TABLES") == ["t_1", "t_2"]
    assert shop.rows("SELECT (SELECT sum(n) FROM t_1), sum(people) FROM t_2") == [(30, 12)]
    with pytest.raises(ToolError, match="fits 2 tables"):
        shop.sql("FROM t")


def test_a_file_that_is_too_large_to_be_looked_through_gives_its_tables_too(shop, monkeypatch):
    monkeypatch.setattr("planfold.tools.files.tables.catalog.SMALL_FILE", 1)
    for name in "tu":
        shop.save(f"{name}.csv", "a,n\nx,1\ny,2\n\ncity,people\nOslo,7\n")
    assert shop.rows("FROM t_2") == [("Oslo", 7)]
    assert "u_2(city VARCHAR, people BIGINT)" in shop.briefing()


@pytest.mark.parametrize(
    "header",
    ["Shop,Plan,,Actual,\n,In,Out,In,Out", "Shop,Plan,Plan,Actual,Actual\nShop,In,Out,In,Out"],
)
def test_names_that_repeat_are_told_apart_by_the_row_above(shop, header):
    shop.save("t.csv", f"{header}\nx,1,2,3,4\ny,5,6,7,9\n")
    assert list(shop.sql("FROM t")[0]) == ["Shop", "Plan In", "Plan Out", "Actual In", "Actual Out"]


@pytest.mark.parametrize(
    ("values", "first"),
    [(["1.1", "1.10", "1.2"], "1.1"), (["2.5", "2.50", "7.25"], 2.5), (["2.5", "2.50", "2"], 2.5)],
)
def test_two_spellings_of_a_number_are_codes_only_in_a_series(shop, values, first):
    assert one_column(shop, values)[0] == first


@pytest.mark.parametrize(
    ("name", "day"), [("order_date", 45306), ("päivä", 45306), ("d", 20230115), ("at_", 1705276800)]
)
def test_a_date_that_is_a_number_is_not_compared_with_a_year(shop, name, day):
    shop.save("t.csv", f"{name},salary\n{day},45306\n")
    for condition in (f"{name} >= 2024", f"{name} BETWEEN 2023 AND 2024"):
        with pytest.raises(ToolError, match="cannot be compared with a year") as refusal:
            shop.sql(f"FROM t WHERE {condition}")
    advice = str(refusal.value).partition(": ")[2].partition(" gives")[0]
    assert shop.column(f"SELECT month({advice}) FROM t WHERE salary >= 2000") == [1]


def test_labels_that_stand_only_in_the_first_row_of_their_group_are_said_to(shop):
    shop.save("t.csv", "region,item,n\nN,x,11\n,y,25\nS,x,41\n,y,5\n")
    shop.sql("SELECT region, sum(n) FROM t GROUP BY region")
    assert "may belong to the label above" in shop.notes[0]


def test_a_guess_at_a_type_goes_with_the_result(shop):
    shop.save("t.csv", "start;end\n01/02/2024;25/02/2024\n")
    shop.sql("SELECT start FROM t")
    assert shop.notes == ["t: start reads '01/02/2024' with the day first."]
