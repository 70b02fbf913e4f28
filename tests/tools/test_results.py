"""What tools return, from the real data libraries, as JSON values."""

import io
import itertools
import sqlite3
import threading
from collections import deque, namedtuple
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import PurePosixPath
from types import MappingProxyType, SimpleNamespace
from uuid import UUID
from xml.etree.ElementTree import fromstring

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field, HttpUrl, SecretStr, field_serializer
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from planfold import Agent, ToolError, tool
from planfold.testing import ScriptedModel
from planfold_graphs.basics.values import to_json
from tests.engine.shop import call, plan
from tests.tools.calling import called

PNG = b"\x89PNG\r\n\x1a\n" + bytes(50_000)
QUERY = "select 1 as id, 'Ada' as name, 7 as id"
ROWS = [{"id": 1, "name": "Ada", "id_2": 7}]
SALES = {"city": ["Oslo", "Rome", "Oslo"], "n": [1, 2, 3]}
SOLD = [{"city": "Oslo", "n": 1}, {"city": "Rome", "n": 2}, {"city": "Oslo", "n": 3}]
DAY = datetime(2024, 5, 1)


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    total: Mapped[Decimal] = mapped_column(sa.Numeric(8, 2))


class Invoice(BaseModel):
    total: Decimal = Field(serialization_alias="sum")
    due: date

    @field_serializer("due", when_used="json")
    def _year(self, due):
        return due.year


class Embedding(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)
    vector: np.ndarray


@dataclass
class Line:
    count: object


def sqlite(factory=None):
    db = sqlite3.connect(":memory:")
    db.row_factory = factory
    return db.execute(QUERY)


def alchemy(query=QUERY):
    return sa.create_engine("sqlite://").connect().execute(sa.text(query))


def entities():
    Base.metadata.create_all(engine := sa.create_engine("sqlite://"))
    session = Session(engine)
    session.add(Order(id=1, total=Decimal("19.99")))
    return session.scalars(sa.select(Order)).all()


def sales():
    return pd.DataFrame(SALES)


FORMS = {
    "sqlite rows": (lambda: sqlite(sqlite3.Row).fetchall(), ROWS),
    "sqlite cursor": (sqlite, ROWS),
    "alchemy rows": (lambda: alchemy().all(), ROWS),
    "alchemy result": (alchemy, ROWS),
    "alchemy mappings": (lambda: alchemy("select 1 as id").mappings(), [{"id": 1}]),
    "alchemy no rows": (lambda: alchemy("create table t (n)"), {"rowcount": -1}),
    "alchemy entities": (entities, [{"id": 1, "total": 19.99}]),
    "100 rows": (lambda: pd.DataFrame({"n": range(100)}), [{"n": n} for n in range(100)]),
    "filtered": (lambda: sales().query("city == 'Oslo'"), SOLD[::2]),
    "grouped": (
        lambda: sales().groupby("city").sum(),
        [{"n": 4, "city": "Oslo"}, {"n": 2, "city": "Rome"}],
    ),
    "two levels": (
        lambda: sales()[:1].groupby(["city", "n"]).agg({"n": ["sum"]}),
        [{"n,sum": 1, "city": "Oslo", "n": 1}],
    ),
    "series": (lambda: sales()["n"], [1, 2, 3]),
    "counts": (lambda: sales()["city"].value_counts(), {"Oslo": 2, "Rome": 1}),
    "counts of numbers": (lambda: pd.Series([5, 5, 7]).value_counts(), {"5": 2, "7": 1}),
    "by year": (lambda: pd.Series({2023: 10, 2024: 12}), {"2023": 10, "2024": 12}),
    "filtered column": (lambda: sales()["n"][1:], [2, 3]),
    "types": (
        lambda: [sales()[["n"]].dtypes, pd.Int64Dtype(), pl.DataFrame(SALES).schema],
        [{"n": "int64"}, "Int64", {"city": "String", "n": "Int64"}],
    ),
    "duckdb cursor": (lambda: duckdb.connect().execute(QUERY), ROWS),
    "duckdb relation": (lambda: duckdb.sql("select 1 as id"), [{"id": 1}]),
    "one row": (lambda: sales().iloc[1], SOLD[1]),
    "by month": (lambda: pd.Series([3], pd.PeriodIndex(["2024-05"], freq="M")), {"2024-05": 3}),
    "missing": (lambda: [pd.NaT, pd.NA, np.nan, np.datetime64("NaT"), Decimal("NaN")], [None] * 5),
    "row with NaT": (
        lambda: pd.DataFrame({"at": [DAY, None], "n": pd.array([None, 2], "Int64")}),
        [{"at": "2024-05-01T00:00:00", "n": None}, {"at": None, "n": 2}],
    ),
    "polars": (lambda: pl.DataFrame(SALES), SOLD),
    "polars series": (lambda: pl.Series([Decimal("1.50"), None]), [1.5, None]),
    "numpy scalars": (
        lambda: [np.int64(7), np.bool_(True), np.float32(19.99), np.float64(2), np.str_("a")],
        [7, True, 19.99, 2.0, "a"],
    ),
    "numpy keys": (
        lambda: {np.int64(7): np.eye(1), DAY.date(): 1},
        {"7": [[1.0]], "2024-05-01": 1},
    ),
    "numpy times": (
        lambda: [np.datetime64(DAY, "ns"), np.timedelta64(10**9, "ns")],
        ["2024-05-01T00:00:00", "PT1S"],
    ),
    "numpy records": (
        lambda: np.array([(1, 2.5)], [("a", int), ("b", float)]),
        [{"a": 1, "b": 2.5}],
    ),
    "masked": (lambda: np.ma.array([1, 2], mask=[0, 1]), [1, None]),
    "decimals": (
        lambda: [Decimal("19.99"), Decimal(2**64), Decimal(1) / 3, Fraction(1, 4)],
        [19.99, 2**64, 1 / 3, 0.25],
    ),
    "long decimal": (lambda: Decimal("12345678901234567.89"), "12345678901234567.89"),
    "model": (lambda: Invoice(total=Decimal("5.10"), due=DAY.date()), {"sum": 5.1, "due": 2024}),
    "model of an array": (lambda: Embedding(vector=np.ones(2)), {"vector": [1.0, 1.0]}),
    "records": (
        lambda: [Line(np.int8(1)), namedtuple("L", "count")(1), SimpleNamespace(count=1)],
        [{"count": 1}] * 3,
    ),
    "collections": (
        lambda: [{2, 1}, deque([1]), range(2), MappingProxyType({1: 2}), {1: 2}.values()],
        [[1, 2], [1], [0, 1], {"1": 2}, [2]],
    ),
    "keys that meet": (lambda: {1: "a", "1": "b"}, {"1": "a", "1_2": "b"}),
    "texts": (
        lambda: [UUID(int=0), PurePosixPath("a/b"), HttpUrl("http://a.test"), SecretStr("x")],
        [str(UUID(int=0)), "a/b", "http://a.test/", "**********"],
    ),
    "enum": (lambda: [Enum("E", {"A": "a"}).A, timedelta(days=1)], ["a", "P1D"]),
    "png": (lambda: {"image": PNG}, {"image": {"omitted": "binary data", "bytes": 50_008}}),
    "other bytes": (lambda: ["é\n".encode(), bytearray(b"\xff\x00")], ["é\n", "_wA="]),
    "half an emoji": (lambda: {"\ud83d": "a\ud83d\ude00\ud83d"}, {"\ufffd": "a😀\ufffd"}),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_result_keeps_its_data(form):
    function, expected = FORMS[form]
    assert to_json(called(tool(function, name="get"))) == to_json(expected)


def circle():
    found = []
    found.append(found)
    return found


@pytest.mark.parametrize(
    ("function", "said"),
    [
        (lambda: fromstring("<a><b>1</b></a>"), "Element has no JSON form"),
        (lambda: {"rows": [{"lock": object()}]}, r"the object at rows\[0\].lock has no JSON form"),
        (lambda: pl.LazyFrame(SALES), "polars.LazyFrame has no JSON form"),
        (lambda: sales().groupby("city"), "pandas.DataFrameGroupBy has no JSON form"),
        (lambda: io.BytesIO(PNG), "BytesIO has no JSON form"),
        (lambda: np.array([1j]), "complex at"),
        (lambda: 10**5000, "too many digits"),
        (circle, "holds itself"),
        (itertools.count, "more than 1,000,000 items"),
    ],
)
def test_what_has_no_json_form_fails_by_name(function, said):
    with pytest.raises(ToolError, match=said):
        called(tool(function, name="get"))


@pytest.mark.parametrize("number", [np.int64(7), Decimal("7.0")])
def test_a_librarys_number_is_a_number_to_the_next_step(number):
    steps = [call("a", "get"), call("b", "calculate", {"expression": "${a} * 3"})]
    assert Agent(tools={"get": lambda: number}).run(plan=steps).answer == 21


def closed_cursor():
    (cursor := sqlite()).connection.close()
    return cursor


@pytest.mark.parametrize("receipt", [object, circle, closed_cursor, lambda: {"id": 7, "at": 1j}])
def test_a_write_that_returned_was_made_whatever_it_returned(receipt):
    paid = []
    pay = tool(lambda: paid.append(1) or receipt(), name="pay", writes=True)

    run = Agent(tools=[pay]).run(plan=[call("a", "pay")], approve="none")

    assert (run.status, [write.outcome for write in run.writes], paid) == (
        "completed",
        ["made"],
        [1],
    )
    assert to_json(run.answer).startswith(('{"omitted":', '[{"omitted":', '{"id":7,"at":{"omit'))


def test_an_undeclared_tool_with_such_a_result_is_not_called_again_unasked():
    paid, again = [], plan(call("a", "pay"))
    model = ScriptedModel(plan=again, repair=again, replan=again, answer="Paid.")

    run = Agent(model, {"pay": lambda: paid.append(1) or object()}).run("Pay.")

    assert (run.status, paid) == ("waiting", [1])


def test_a_generator_is_read_beside_the_event_loop_and_may_refuse():
    @tool
    def threads(refuse: bool):
        yield threading.current_thread() is threading.main_thread()
        if refuse:
            raise ToolError("No.")

    assert called(threads, refuse=False) == [False]
    with pytest.raises(ToolError, match=r"^No\.$"):
        called(threads, refuse=True)
