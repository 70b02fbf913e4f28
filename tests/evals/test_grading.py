import pytest

from planfold.evals.grading import is_right


@pytest.mark.parametrize(
    ("expected", "answer"),
    [
        ("Helena Holý", "It was **helena holy**, by far."),
        ("Weston-super-Mare, Somerset", "In Weston super Mare (Somerset)."),
        ("The Immortal Garrison", "Immortal Garrison came first."),
        ("東京", "首都は東京です。"),
        ("C++", "It is written in C++."),
        (2328.6, "The revenue is $2,328.60."),
        (5.65, "About 5.6519 an invoice."),
        (-5.64, "It changed by \N{MINUS SIGN}5.64%."),
        (-12, "The balance is -$12."),
        (0.5, "It is .5 of them."),
        (1e-7, "0.0000001"),
        (2025, "From 2024-2025."),
        ("2022", 2022),
        (42, 42.0),
        (3, "It weighs 3kg."),
        (True, "Yes, there is no doubt."),
        ("no", False),
        (["Paris", 2], "2 of them are in Paris."),
        ("USA", [{"country": "USA"}]),
        ({"city": "Lyon", "late": False}, {"city": "lyon", "late": False, "note": ""}),
        ([{"id": 2}, {"id": 1}], [{"id": 1}, {"id": 2}]),
    ],
)
def test_an_answer_is_right_however_it_is_worded(expected, answer):
    assert is_right(answer, [expected])


@pytest.mark.parametrize(
    ("expected", "answer"),
    [
        ("Henry I", "Henry II"),
        ("Rock", "A rocket."),
        ("C++", "It is written in C."),
        ("A", "B"),
        (5, "There are 15, or 5.4, or 5,000."),
        (5.65, "5.66"),
        (5.64, "-5.64"),
        (-5.64, "5.64"),
        (1, "See s1."),
        ("no", "Yes, there is no doubt."),
        ("yes", "It is not known."),
        (["Paris", "Lyon"], "Paris"),
        ("null", None),
        ("total", {"total": 3}),
        ({"city": "Lyon"}, "Lyon"),
        ({"city": "Lyon"}, {"city": "Nice", "near": "Lyon"}),
    ],
)
def test_a_near_miss_is_wrong(expected, answer):
    assert not is_right(answer, [expected])


def test_any_accepted_answer_will_do():
    assert is_right("In the US.", ["United States", "US"])


def test_a_tolerance_takes_the_place_of_rounding():
    assert is_right("101", [100], tolerance=1)
    assert not is_right("101.1", [100], tolerance=1)
    assert not is_right("5.651", [5.65], tolerance=0)


def test_a_rival_that_is_named_first_makes_the_answer_wrong():
    assert is_right("Emma is older than Dune.", ["Emma"], rivals=["Dune"])
    assert not is_right("Dune is older than Emma.", ["Emma"], rivals=["Dune"])


def test_of_two_names_that_start_alike_the_longer_was_meant():
    assert not is_right("Alien Nation.", ["Alien"], rivals=["Alien Nation"])
    assert is_right("Alien Nation.", ["Alien Nation"], rivals=["Alien"])
