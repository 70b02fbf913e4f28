"""A total is found by what it adds up and what it lacks, in whatever language it is labelled."""

import random

import pytest

from planfold_graphs.tools.code import Code

LONG = "".join(f"r{n},north,{n % 7}\n" for n in range(2500))
GROUPS = "/".join(
    "".join(f"g{group},r{n},{n}/" for n in range(80)) + f"g{group},Cəmi,{sum(range(80))}"
    for group in range(30)
)


def save(shop, text):
    width = text.split("/")[0].split("\n")[0].count(",")
    header = ",".join([*"abc"[:width], "n"])
    shop.save("t.csv", f"{header}\n{text.replace('/', chr(10))}\n")


@pytest.mark.parametrize(
    ("text", "count", "total"),
    [
        ("x,10/y,20/z,30/Yhteensä,60", 3, 60),
        ("x,10.25/y,20/Összesen,30.25", 2, 30.25),
        ("x,1/y,2/Total,3", 2, 3),
        ("x,red,1/y,blue,2/المجموع,,3", 2, 3),
        ("1,5/2,6/3,7/Jumla,18", 3, 18),
        ("2024-01-01,5/2024-01-02,6/2024-01-03,7/Σύνολο,18", 3, 18),
        ("x,12,5/y,20,6/Kokku,32,11", 2, 11),
        ("x,u,14/Total,,14", 1, 14),
        ("x,25%,25/y,70%,70/z,5%,28/Kaikki,100%,123", 3, 123),
        ("x,11/y,22/Mezisoučet,33/z,41/w,52/Mezisoučet,93", 4, 126),
        ("Kopā,125/x,100/y,20/z,5", 3, 125),
        ("x,10/y,20/z,30/Total,61", 3, 60),
        ("x,u,10/y,v,20/z,w,30/Iš viso,,61", 3, 60),
        ("x,10/y,20/z,33/Ukupno,63/Prosjek,21", 3, 63),
        ("x,1/y,2/Sever,3/z,4/w,5/Jih,9/Dohromady,12", 4, 12),
        ("Sever,3/x,1/y,2/Jih,9/z,4/w,5/Dohromady,12", 4, 12),
        ("N,x,1/N,y,2/N ara,,3/S,z,4/S ara,,4/Genel,,7", 3, 7),
        ("N,x,1/N,y,2/N,,3/S,z,4/S,w,5/S,,9", 4, 12),
        ("x,u,5/y,v,6/Net,,11/VAT,tax,2/Due,,13", 3, 13),
        ("x,10/y,20/z,30/Yhteensä,61", 3, 60),
        ("x,110/y,-25/z,40/Saldo,125", 3, 125),
        ("x,100/y,200//Samtals,300", 2, 300),
        ("x,EUR,11/y,EUR,22/z,EUR,14/Jami,EUR,47", 3, 47),
        ("2024,x,11/2024,y,22/2024,z,14/2024,Jami,47", 3, 47),
        ("x,5.5,11/y,11,22/z,10,30/Kokku,8.83,63", 3, 63),
        ("N,x,100/N,y,200/N,Yht,300/S,x,15/S,y,20/S,Yht,35", 4, 335),
        ("A,Alls,47/A,x,11/A,y,22/A,z,14/B,Alls,60/B,x,15/B,y,25/B,z,20", 6, 107),
        (
            "E,N,x,11/E,N,y,23/E,N 計,,34/E,S,z,41/E,S 計,,41/E 計,,,75/A,W,q,7/A,W 計,,7/A 計,,,7",
            4,
            82,
        ),
        ("N,x,11/N,y,23/N,,34/W,z,8/S,x,41/S,y,52/S,,93/Allt,,135", 5, 135),
        ("N,x,11/N,y,22/N yht,,33/S,x,41/S,y,52/S yht,,94/Kaikki,,127", 4, 126),
        ("x,u,11/y,v,22/,Siirto,33/,Siirto,33/z,w,41/,Yht,74", 3, 74),
        ("2024-01,11/2024-02,22/2024-03,14/Q1,47/2024-04,10/2024-05,21/Q2,31", 5, 78),
        ("x,11/y,22/z,15/Yht,48/Keskiarvo,16/Suurin,22/Lkm,3", 3, 48),
        ("x,u,11/y,v,22/Yht,,33/Laatija,Matti,", 2, 33),
        ("x,11/y,22/z,14/-----,---/Yht,47", 3, 47),
        ("x,N,10/y,N,20/z,S,7/w,S,8/N,,30/S,,15", 4, 45),
        ("Sever,12/x,3/y,3/z,6/Jih,4/w,4/Východ,14/u,7/v,7/Dohromady,30", 6, 30),
        (GROUPS, 2400, 30 * sum(range(80))),
        (f"{LONG}Yekun,,7497", 2500, 7497),
        (f"{LONG}Ara,,7497\n{LONG}Ara,,7497\nYekun,,14994", 5000, 14994),
    ],
    ids=lambda value: ascii(value)[-40:],
)
def test_a_total_is_left_out_and_named(shop, text, count, total):
    save(shop, text)
    assert shop.rows("SELECT count(*), sum(n) FROM t") == [(count, total)]
    assert "Left out, as totals" in " ".join(shop.notes)


@pytest.mark.parametrize(
    ("text", "is_doubted"),
    [
        ("x,10/y,20/z,30", True),
        ("x,1/y,1/z,1/w,3", True),
        ("1,x,15/2,y,30/3,z,45", True),
        ("x,125/y,0/z,125", False),
        ("x,u,10/y,v,20/z,w,30/v,,58", False),
        ("Shell,5/BP,6/Total,7", True),
        ("Shell,NL,fuel,100/BP,UK,fuel,200/Total,FR,fuel,300", True),
        ("P1,10/P2,20/P3,30/P4,60", False),
        ("2024-01-01,10/2024-01-02,20/2024-01-03,30/2024-01-04,60", False),
        ("x,10/y,20/z,30/x,60", False),
        ("x,u,10/y,v,20/z,,30/w,u,7/v,u,8", True),
        ("x,1/y,2/z,3/u,1/v,2/w,3", False),
        ("x,5/y,5/z,5/u,5/v,5/w,5", False),
        ("x,u,5/y,v,6/z,,7", False),
        ("x,50/y,27/z,13/w,10", True),
        ("Rent,1000/Food,500/Travel,300/Pay,1820", True),
        ("x,u,11/y,v,22/z,u,14/w,v,30/Yhteensä,,47", True),
        ("1.5.,bill,12.37/2.5.,bill,40.11/3.5.,bill,7.25/4.5.,paid,59.73", True),
    ],
)
def test_a_row_that_adds_up_by_chance_is_kept(shop, text, is_doubted):
    save(shop, text)
    assert shop.column("SELECT count(*) FROM t") == [text.count("/") + 1]
    assert any("may be a total" in note for note in shop.notes) == is_doubted


@pytest.mark.parametrize("amounts", [range(1, 10), [-50, -20, -10, 10, 20, 49.99, 50]])
def test_a_long_table_with_gaps_loses_no_row_to_chance(shop, amounts):
    draw = random.Random(1).choice
    for _ in range(5):
        save(shop, "/".join(f"r{n},{draw([*'uvwxyz', ''])},{draw(amounts)}" for n in range(100)))
        assert shop.column("SELECT count(*) FROM t") == [100]


def test_a_total_that_is_off_is_said_to_be(shop):
    save(shop, "x,10/y,20/z,30/Total,61")
    shop.sql("FROM t")
    assert "'Total 61'. The last is not the sum" in shop.notes[0]


def test_a_total_can_be_asked_for_by_its_label_and_is_never_added_in(shop):
    save(shop, "Cash,5/Stock,7/Total assets,12/Loans,3/Tax,1/Total debts,4")
    assert shop.column("SELECT n FROM t WHERE a = 'Total assets'") == [12]
    bound = Code("SELECT n FROM t WHERE a IN (__ref0__)", {"__ref0__": ["Total debts", "Tax"]})
    assert shop.column(bound) == [1, 4]
    assert shop.rows("SELECT 'Total assets', sum(n) FROM t") == [("Total assets", 16)]
    both = "SELECT sum(n), (SELECT n FROM t WHERE a = 'Total assets') FROM t"
    assert shop.rows(both)[0][0] == 16
