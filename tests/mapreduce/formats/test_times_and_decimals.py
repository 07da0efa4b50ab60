"""`types=` with `datetime`, `Decimal` and formats, for rows and for tables."""

from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pytest

from framework.errors import TaskError
from mapreduce.formats import Csv, JsonLines
from tests.mapreduce.formats.test_tables import table_rows
from tests.support.reading import values

AT = datetime(2026, 3, 31, 14, 5)
pytestmark = pytest.mark.parametrize("read_rows", [values, table_rows])


@pytest.mark.parametrize(
    ("kind", "cell", "value"),
    [
        *(
            (datetime, cell, AT)
            for cell in ["2026-03-31 14:05:00", "2026-03-31T14:05", "2026/3/31 14:05:00.0000000"]
        ),
        *(
            (datetime, cell, AT)
            for cell in ["3/31/2026 2:05 PM", "31.03.2026 14:05", "Mar 31, 2026, 2:05:00\u202fpm"]
        ),
        (datetime, "31-MAR-2026 12:00 AM", datetime(2026, 3, 31)),
        (datetime, "2026-03-31", datetime(2026, 3, 31)),
        (
            datetime,
            "2026-03-31 14:05:00.25+02",
            AT.replace(microsecond=250_000, tzinfo=timezone(timedelta(hours=2))),
        ),
        (datetime, "2026-03-31 14:05:00 UTC", AT.replace(tzinfo=UTC)),
        (datetime, "2026-03-31 08:35:00 -0530", AT.replace(tzinfo=UTC)),
        (date, "04/04/2026", date(2026, 4, 4)),
        (date, "2026-03-31 00:00:00", date(2026, 3, 31)),
        ("%d/%m/%Y", "01/02/2026", date(2026, 2, 1)),
        ("%m/%d/%y %H:%M", "01/02/26 14:05", datetime(2026, 1, 2, 14, 5)),
        (Decimal, "-12345678901234567.890", Decimal("-12345678901234567.89")),
        (Decimal, "0e100", Decimal(0)),
        (Decimal, "1E-3", Decimal("0.001")),
    ],
)
def test_a_cell_is_read_as_it_was_meant(read_rows, kind, cell, value):
    expected = [{"id": "1", "c": None}, {"id": "2", "c": value}]
    assert read_rows(Csv(types={"c": kind}), f'id,c\n1,\n2,"{cell}"\n') == expected
    found = read_rows(JsonLines(types={"c": list[kind]}), f'{{"c": [null, "{cell}"]}}\n')
    assert found == [{"c": [None, value]}]


@pytest.mark.parametrize(
    ("kind", "cell", "problem"),
    [
        (datetime, "01/02/2026 14:05", "could be swapped"),
        (date, "1.2.2026", "could be swapped"),
        (date, "2026-03-31 14:05", "is not a date"),
        *(
            (datetime, cell, "is not a datetime")
            for cell in [
                "31/03/26",
                "2026-03-31 24:00:00",
                "2026-03-31 14:05 PM",
                "2026-03-31 14:05 CET",
                "1774965900",
            ]
        ),
        (datetime, "2026-03-31 14:05:00.1234567", "is not a datetime"),
        ("%d/%m/%Y", "03/31/2026", "is not in the format"),
        *(
            (Decimal, cell, "is not a Decimal")
            for cell in ["1,234", "NaN", "$3", "1_0", "1e9999999999999999999"]
        ),
    ],
)
def test_a_cell_that_would_need_a_guess_is_a_bad_record(read_rows, kind, cell, problem):
    with pytest.raises(TaskError, match=f"(?s)f line 2: .*{problem}"):
        read_rows(Csv(types={"c": kind}), f'id,c\n1,"{cell}"\n')


def test_a_json_number_keeps_all_its_digits_and_its_neighbours_stay_floats(read_rows):
    reader = JsonLines(types={"a": {"price": Decimal, "x": float}, "n": Decimal})
    (row,) = read_rows(reader, '{"a": {"price": 1234567890123456789.01, "x": 0.1}, "n": 3}\n')
    assert row == {"a": {"price": Decimal("1234567890123456789.01"), "x": 0.1}, "n": 3}
    assert type(row["n"]) is Decimal


def test_a_table_refuses_what_one_column_cannot_hold(read_rows):
    reader, skipped = Csv(types={"at": datetime, "x": Decimal}), []
    read_rows(reader, "at,x\n2026-01-01 00:00Z,1\n2026-01-01 00:00,1\n,1e-19\n,1e20\n", skipped=skipped)
    assert len(skipped) == (3 if read_rows is table_rows else 0)


@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%m", "%Y-%m-%d %Q"])
def test_a_format_that_can_match_nothing_is_refused_at_once(read_rows, form):
    with pytest.raises(ValueError, match="types must"):
        read_rows(Csv(types={"at": form}), "at\n")
