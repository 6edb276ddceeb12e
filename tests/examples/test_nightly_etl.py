from decimal import Decimal

import pytest

from examples.nightly_etl import Paths, etl, load, revenue_by_day, sales_in
from fanin import Engine, Fatal

CLEAN = "day,product,quantity,price\n2027-01-03,café,2,3.50\n"


def test_loading_twice_counts_each_row_once(python, examples):
    first = python(examples / "nightly_etl.py")
    assert " ".join(first.split()) == "Loaded 8 rows from 3 files. 2027-01-03 54.75 2027-01-04 1,392.60"
    assert python(examples / "nightly_etl.py") == first


def test_a_folder_with_no_files_is_named(python, examples):
    assert python(examples / "nightly_etl.py", "nowhere", status=1).startswith("nowhere has no .csv files.")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("2,3.50", "2.0,3.5E+00"),
        'Price, Day ,note,product,quantity\n\n3.5,2027-01-03,,"café",2\n,,,,\n',
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, text):
    (file := tmp_path / "a.csv").write_bytes(text.encode())
    assert list(sales_in(file)) == [("2027-01-03", "café", 2, 350)]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (CLEAN.replace("2027-01-03", "01/03/2027").encode(), "line 2: the day is '01/03/2027'"),
        (CLEAN.replace("3.50", "1.234").encode(), "line 2: the price is '1.234'"),
        (CLEAN.replace("3.50", "1.234E+00").encode(), "Round it to whole cents"),
        (CLEAN.replace("3.50", "3,50").encode(), "line 2: it has 5 values"),
        (CLEAN.encode("cp1252"), "is not UTF-8"),
        (b"", "line 1: the first row must name the columns"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_cause(tmp_path, data, message):
    (file := tmp_path / "a.csv").write_bytes(data)
    with pytest.raises(Fatal, match=message):
        list(sales_in(file))


async def test_resuming_loads_only_the_file_that_was_mended(tmp_path):
    (tmp_path / "good.csv").write_text(CLEAN, encoding="utf-8")
    (tmp_path / "bad.csv").write_text("nonsense")
    async with Engine("memory://", workflows=[etl]) as engine:
        assert [schedule.cron for schedule in await engine.schedules()] == ["30 2 * * *"]
        run = await engine.start(etl, Paths(str(tmp_path), str(tmp_path / "sales.db")))
        assert (await run.wait()).steps[load].item_counts == {"done": 1, "failed": 1}
        (tmp_path / "good.csv").replace(tmp_path / "bad.csv")
        await run.resume()
        assert (await run.wait()).result(revenue_by_day) == {"2027-01-03": Decimal(14)}
