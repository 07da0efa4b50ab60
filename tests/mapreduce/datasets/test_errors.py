"""A failure names the user's line, the operation and the record."""

import sys
from pathlib import Path

import pytest

import mapreduce as mr
from mapreduce.reducers import Sum

HERE = Path(__file__).name


@pytest.fixture
def sales():
    Path("sales.csv").write_text("user,cents\n1,600\n2,0\n3,450\n")
    return mr.read_csv("sales.csv", types={"user": int, "cents": int})


def share(sale):
    return 100 // sale["cents"]


def failure(ds, **keywords):
    with pytest.raises(mr.JobFailed) as caught:
        ds.write_jsonl("out", **keywords)
    assert not Path("out").exists()
    return caught.value


def test_an_error_names_the_operation_the_line_the_record_and_where_that_came_from(sales, slots):
    line = sys._getframe().f_lineno
    fewer = sales.filter(lambda sale: sale["user"] > 1).select("cents")
    shares = fewer.map(lambda sale: 100 / sale["cents"])
    error = failure(shares.map(str), **slots)
    first, *rest = str(error).splitlines()
    assert first == (
        f"Job failed in step \"map({HERE}:{line + 2})\", in map, at the record {{'cents': 0}}, "
        'from sales.csv line 3: "2,0"'
    )
    assert f'  File "{__file__}", line {line + 2}, in <lambda>' in rest
    assert "ZeroDivisionError: division by zero" in rest
    assert all(__file__ in text for text in rest if text.startswith("  File"))
    assert (error.path, error.line, type(error.original)) == ("sales.csv", 3, ZeroDivisionError)


FAULTS = {
    "filter(share)": (lambda ds: ds.filter(share), "ZeroDivisionError"),
    "flat_map(dict)": (
        lambda ds: ds.filter(lambda sale: not sale["cents"]).flat_map(dict),
        "expected records",
    ),
    "select(price)": (lambda ds: ds.filter(lambda sale: not sale["cents"]).select("price"), "'price'"),
    "sort(share)": (lambda ds: ds.sort(share), "ZeroDivisionError"),
    "join(share)": (lambda ds: ds.join(ds, left_on=share, right_on="user", how="semi"), "ZeroDivisionError"),
    "aggregate(total)": (lambda ds: ds.group_by(share).aggregate(total=Sum("cents")), "ZeroDivisionError"),
}


@pytest.mark.parametrize("operation", FAULTS)
def test_each_operation_is_named_with_the_line_that_asked_for_it(sales, operation):
    make, cause = FAULTS[operation]
    first, _, rest = str(failure(make(sales))).partition("\n")
    assert first.startswith(f'Job failed in step "{operation}"')
    assert 'sales.csv line 3: "2,0"' in first
    assert f'File "{__file__}", line {make.__code__.co_firstlineno},' in rest
    assert cause in rest


def test_an_error_after_a_shuffle_still_names_the_record_or_the_key(sales):
    message = str(failure(sales.sort("user").map(share)))
    assert 'step "map(share)"' in message
    assert "the record {'cents': 0}, less any fields that nothing uses" in message
    error = failure(sales.group_by("user").map_groups(lambda user, group: [share(group[0])]))
    assert f'step "map_groups({HERE}:' in str(error)
    assert error.key == 2


def test_a_join_refuses_keys_that_can_never_match_and_fields_that_clash(sales):
    message = str(failure(mr.read_csv("sales.csv").join(sales, "user", "semi")))
    assert 'step "join(user)"' in message
    assert "can never match" in message
    assert "types=" in message
    message = str(failure(sales.join(sales, "user")))
    assert "'cents'" in message
    assert "suffix=" in message


def test_no_step_is_named_lambda(sales, capsys):
    kept, _ = sales.map(lambda sale: sale).branch(lambda sale: sale["cents"])
    ds = (
        kept.join(sales, lambda sale: sale["user"], "semi")
        .flat_map(lambda sale: [sale])
        .map_batches(lambda batch: batch)
        .group_by(lambda sale: sale["user"])
        .map_groups(lambda user, group: group)
        .sort(lambda sale: sale["cents"])
    )
    ds.write_jsonl("out")
    for text in (ds.explain(), repr(ds), capsys.readouterr().err):
        assert "map_groups(" in text
        assert "<lambda>" not in text


@pytest.mark.parametrize(
    ("mistake", "kind", "advice"),
    [
        (lambda ds: ds.map("cents"), TypeError, "map"),
        (lambda ds: ds.map(share, colour=1), TypeError, r"colour= is no keyword of map\(\)"),
        (lambda ds: ds.sort("user", "cents"), TypeError, "For two fields"),
        (lambda ds: ds.limit(-1), ValueError, "whole number"),
        (lambda ds: ds.split(0.5, 0.4), ValueError, "add up to 1"),
        (lambda ds: ds.sample(10), ValueError, "from 0 to 1"),
        (lambda ds: ds.join(ds), TypeError, "either on="),
        (lambda ds: ds.join(ds, "user", "right"), ValueError, "swap the sides"),
        (lambda ds: ds.union([1]), TypeError, "from_items"),
        (lambda ds: ds.group_by("user").aggregate(user=Sum("cents")), ValueError, "the group's key"),
        (lambda ds: ds.write_csv("out", run=False, slots=1), TypeError, r"give slots= to mapreduce\(\)"),
    ],
)
def test_a_wrong_argument_is_refused_at_once(sales, mistake, kind, advice):
    with pytest.raises(kind, match=advice):
        mistake(sales)


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda rows: rows.select(["a"]), "each name by itself"),
        (lambda rows: rows.map_batches(list, batch_size=0), "^batch_size must be"),
        (lambda rows: rows.map_tables(list, columns="a"), "a list of names"),
        (lambda rows: list(rows.join(rows.select("k", "a"), on="k", suffix="_r")), "Choose another suffix"),
    ],
)
def test_a_wrong_argument_gets_advice_that_fits_it(mistake, advice):
    with pytest.raises((TypeError, ValueError, mr.JobFailed), match=advice):
        mistake(mr.from_items([{"k": 1, "a": 2, "a_r": 3}]))
