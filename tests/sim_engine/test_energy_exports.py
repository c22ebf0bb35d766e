"""Prices and carbon as their providers export them. One known series is written in each layout, and read back."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim_engine import InputError, Workload, read_workload
from sim_engine.base.files import DataFile
from sim_engine.effects.energy.series import read_caps, read_series
from sim_engine.effects.resilience.logs import read_failures
from sim_engine.effects.settings import read_effects
from sim_engine.models.detection.readings import read_readings
from tests.support.energy import run

BERLIN, HOUR = ZoneInfo("Europe/Berlin"), timedelta(hours=1)
MEGAWATT = {"node_watts": 1e6}
SPRING, AUTUMN = datetime(2024, 3, 30, 20, tzinfo=UTC), datetime(2024, 10, 26, 20, tzinfo=UTC)


def worth(moment):
    """Each hour has its own value. They pass through zero and 1,000."""
    return round((moment.timestamp() / 3600 % 97) * 21.25 - 300, 2)


def german(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


def local(moment, form):
    return moment.astimezone(BERLIN).strftime(form)


def wall_end(moment, form):
    return (moment.astimezone(BERLIN) + HOUR).strftime(form)


def entsoe_old(at):
    skipped = '\n"31.03.2024 02:00 - 31.03.2024 03:00","",""' if local(at, "%m%d%H") == "033101" else ""
    return f'"{local(at, "%d.%m.%Y %H:%M")} - {wall_end(at, "%d.%m.%Y %H:%M")}","{worth(at)}","EUR"{skipped}'


def entsoe_new(at):
    ends = [
        local(moment, "%d/%m/%Y %H:%M:%S (%Z)" if local(moment, "%H") in ("01", "02", "03") else "%d/%m/%Y %H:%M:%S")
        for moment in (at, at + HOUR)
    ]
    rows = (("Sequence Sequence 1", worth(at)), ("Sequence Sequence 2", 7))
    return "\n".join(f'"{" - ".join(ends)}","BZN|DE-LU","{name}","{value}","",""' for name, value in rows)


# The header, a row from its start in UTC, and whether the file tells the local time.
LAYOUTS = {
    "entsoe old": ('"MTU (CET/CEST)","Day-ahead Price [EUR/MWh]","Currency","BZN|DE-LU"', entsoe_old, True),
    "entsoe new": (
        '"MTU (CET/CEST)","Area","Sequence","Day-ahead Price (EUR/MWh)","Intraday Period (CET/CEST)",'
        '"Intraday Price (EUR/MWh)"',
        entsoe_new,
        True,
    ),
    "entsoe utc": (
        "MTU (UTC),Day-ahead Price [EUR/MWh]",
        lambda at: f"{at:%d.%m.%Y %H:%M} - {at + HOUR:%d.%m.%Y %H:%M},{worth(at)}",
        False,
    ),
    "smard": (
        "\ufeffDatum von;Datum bis;Deutschland/Luxemburg [€/MWh] Originalauflösungen;Belgien [€/MWh]",
        lambda at: f"{local(at, '%d.%m.%Y %H:%M')};{wall_end(at, '%d.%m.%Y %H:%M')};{german(worth(at))};-",
        True,
    ),
    "smard in english": (
        "Date;Start;End;Germany/Luxembourg [€/MWh] Calculated resolutions",
        lambda at: f"{local(at, '%b %-d, %Y;%-I:%M %p')};{wall_end(at, '%-I:%M %p')};{worth(at):,.2f}",
        True,
    ),
    "energy-charts": (
        'A title\n\nDate (GMT+1),Load,Day Ahead Auction (DE-LU)\n,Power (MW),"Price (EUR/MWh, EUR/tCO2)"',
        lambda at: f"{at.astimezone(BERLIN).isoformat(timespec='minutes')},50000,{worth(at)}",
        True,
    ),
    "nord pool": (
        "Delivery Start (CET);Delivery End (CET);SE3 Price (EUR)",
        lambda at: f"{local(at, '%d.%m.%Y %H:%M:%S')};{local(at + HOUR, '%d.%m.%Y %H:%M:%S')};{worth(at)}",
        True,
    ),
    "nord pool old": (
        "Elspot Prices in EUR/MWh;;\nData was last updated 02-01-2025;;\n;Hours (CET);SYS",
        lambda at: f"{local(at, '%d-%m-%Y;%H')}\xa0-\xa0{wall_end(at, '%H')};{german(worth(at)).replace('.', ' ')}",
        True,
    ),
    "both zones": (
        "Country,Datetime (Local),HourUTC,Price (ct/kWh)",
        lambda at: f"Germany,{local(at, '%Y-%m-%d %H:%M')},{at:%Y-%m-%d %H:%M},{worth(at) / 10:.3f}",
        False,
    ),
    "pandas": (",0", lambda at: f"{at.astimezone(BERLIN)},{worth(at)}", True),
    "pandas without a header": ("", lambda at: f"{at.astimezone(BERLIN)},{worth(at)}", True),
    "pandas with an index": (",time,price", lambda at: f"{at.hour},{at},{worth(at)}", False),
    "american": (
        "Interval Ending (GMT-5)\tLMP ($/kWh)",
        lambda at: f"{at - 4 * HOUR:%-m/%-d/%y %-I:%M %p}\t${worth(at) / 1000:.5f}",
        False,
    ),
    "hour ending": (
        "Date (UTC),Hour Ending,Price",
        lambda at: f"{at:%d-%b-%Y},{at.hour + 1},{worth(at)}",
        False,
    ),
    "a column of zones": (
        "Datum;von;Zeitzone von;bis;Spotmarktpreis in ct/kWh",
        lambda at: f"{at:%d.%m.%Y;%R};UTC;{at + HOUR:%R};{worth(at) / 10:.3f}".replace(".", ",").replace(",", ".", 2),
        False,
    ),
    "zone and unit in the title": (
        "Prices in ct/kWh\nTime zone: UTC\ntime,price",
        lambda at: f"{at:%F %R}-{at + HOUR:%R},{worth(at) / 10:.3f}",
        False,
    ),
    "no spaces": ("MTU (UTC);Price", lambda at: f"{at:%d.%m.%Y %R}-{at + HOUR:%d.%m.%Y %R};{worth(at)} EUR", False),
    "dotted clocks": ("Aika (UTC-0:30);Price", lambda at: f"{at - HOUR / 2:%d.%m.%Y %H.%M};{worth(at)}", False),
    "pandas in america": (
        ",0",
        lambda at: f"{at.astimezone(ZoneInfo('America/Denver')):%F %R}-06:00,{worth(at)}",
        False,
    ),
    "pandas of unix times": (",0", lambda at: f"{at.timestamp():.0f},{worth(at)}", False),
    "milliseconds": ("timestamp,value", lambda at: f"{at.timestamp() * 1000:.0f},{worth(at)}", False),
}
CARBON = {
    "electricity maps": (
        "Datetime (UTC),Country,Zone id,Carbon intensity gCO₂eq/kWh (direct),Carbon intensity gCO₂eq/kWh (Life cycle),"
        "Carbon-free energy percentage (CFE%),Data estimated",
        lambda at: f"{at:%Y-%m-%d %H:%M:%S},Germany,DE,1,{worth(at)},55.5,false",
    ),
    "great britain": (
        "Datetime (UTC), Actual Carbon Intensity (gCO2/kWh), Forecast Carbon Intensity (gCO2/kWh), Index",
        lambda at: f"{at:%Y-%m-%dT%H:%MZ},{worth(at)},1,low",
    ),
    "its interface": ("from,to,forecast,actual", lambda at: f"{at:%FT%H:%MZ},{at + HOUR:%FT%H:%MZ},1,{worth(at)}"),
    "pounds": ("point_time,price,MOER (lbs/MWh)", lambda at: f"{at},1,{worth(at) / 0.45359237}"),
}


def export(layout, first, hours=30):
    header, row, *_ = layout
    return "\r\n".join([header, *(row(first + hour * HOUR) for hour in range(hours))]).lstrip("\r\n") + "\r\n"


def by_wall_clock(*submits, hours=1):
    submit = [at.astimezone(BERLIN).replace(tzinfo=UTC).timestamp() for at in submits]
    log = Workload.from_arrays(
        submit=submit, runtime=[3600 * hours] * len(submit), size=[1] * len(submit), machine_size=9
    )
    return replace(log, local_epoch=0.0)


@pytest.fixture
def cost(tmp_path):
    def of(log, text, effect="price", **keys):
        (tmp_path / "series.csv").write_text(text)
        metrics = run(log, power=MEGAWATT, **{effect: {"file": str(tmp_path / "series.csv"), **keys}}).metrics
        return pytest.approx(metrics["energy_cost" if effect == "price" else "carbon_kg"])

    return of


@pytest.mark.parametrize("first", [SPRING, AUTUMN])
@pytest.mark.parametrize("name", LAYOUTS)
def test_each_hour_is_read_across_a_change_of_the_clocks(cost, name, first):
    text, hours = export(LAYOUTS[name], first), [first + hour * HOUR for hour in range(30)]
    series = read_series(DataFile(name, text.encode()), "price", None, None)
    assert (series.time.tolist(), series.end) == ([at.timestamp() for at in hours], (first + 30 * HOUR).timestamp())
    keys = {} if LAYOUTS[name][2] else {"log_zone": "Europe/Berlin"}
    assert cost(by_wall_clock(first, hours=30), text, **keys) == sum(map(worth, hours))
    assert cost(by_wall_clock(hours[1], hours[29]), text, **keys) == worth(hours[1]) + worth(hours[29])


@pytest.mark.parametrize("name", CARBON)
def test_the_column_of_carbon_is_found(cost, name):
    at = SPRING + 20 * HOUR
    assert cost(by_wall_clock(at), export(CARBON[name], SPRING), "carbon", log_zone="Europe/Berlin") == worth(at)


@pytest.mark.parametrize("name", ["entsoe old", "entsoe utc", "smard", "pandas"])
@pytest.mark.parametrize("zone", [ZoneInfo("America/Chicago"), UTC, None])
def test_a_log_that_names_its_zone_needs_no_key(cost, tmp_path, name, zone):
    at = AUTUMN + 20 * HOUR
    submit = at.astimezone(zone).isoformat() if zone else int(at.timestamp())
    (tmp_path / "log.csv").write_text(f"submit,runtime,size,limit\n{submit},3600,1,3600\n")
    log, text = read_workload(tmp_path / "log.csv"), export(LAYOUTS[name], AUTUMN)
    assert cost(log, text) == cost(log, text, log_zone="Europe/Berlin").expected == worth(at)


def test_a_series_that_repeats_keeps_the_local_hours_of_both_seasons(cost):
    first, at = SPRING - 168 * HOUR, SPRING + 50 * HOUR
    text = export(LAYOUTS["entsoe utc"], first, 3 * 168)
    assert cost(by_wall_clock(first, at), text, log_zone="Europe/Berlin", repeat=True) == worth(first) + worth(at)


def test_cet_is_a_fixed_offset_where_the_skipped_hour_has_a_value(cost):
    text = export(("time (CET),price", lambda at: f"{at + HOUR:%F %R},{worth(at)}"), SPRING)
    assert cost(by_wall_clock(at := SPRING + 20 * HOUR), text, log_zone="Europe/Berlin") == worth(at)


@pytest.mark.parametrize("gap", ["", "-", "n/e", "N/A", "#N/A", "NaN", "null"])
def test_a_gap_reads_as_if_its_row_were_deleted(cost, gap):
    rows = ["time;value", f"15.01.2024 08:00;{gap}", "15.01.2024 09:00;400", f"15.01.2024 10:00;{gap}"]
    text = "\n".join([*rows, "15.01.2024 11:00;420,5", f"15.01.2024 12:00;{gap}", ";"])
    assert cost(by_wall_clock(datetime(2024, 1, 15, 10, tzinfo=BERLIN), hours=2), text, "carbon") == 820.5


def series_of(text):
    return read_series(DataFile("a.csv", text.encode()), "price", None, None)


@pytest.mark.parametrize(
    ("heading", "first", "second", "expected"),
    [
        ("time", "02/01/2024 10:00", "13/01/2024 10:00", (1, 2)),
        ("time", "02/01/2024 10:00", "02/13/2024 10:00", (2, 1)),
        ("time", "02/01/2024 23:00", "03/01/2024 00:00", (1, 2)),
        ("time", "02/01/2024 23:00", "02/02/2024 00:00", (2, 1)),
        ("time", "02.01.24", "03.01.24", (1, 2)),
        ("time (MM/DD/YYYY)", "02/01/2024", "03/01/2024", (2, 1)),
        ("MTU", "02/01/2024 10:00", "02/01/2024 11:00", (1, 2)),
    ],
)
def test_the_whole_column_settles_day_and_month(heading, first, second, expected):
    moment = datetime.fromtimestamp(series_of(f"{heading},price\n{first},1\n{second},2\n").time[0], UTC)
    assert (moment.year, moment.month, moment.day) == (2024, *expected)


@pytest.mark.parametrize(
    ("delimiter", "texts", "expected"),
    [
        (";", ["1.234,5", "1.234"], [1234.5, 1234]),
        (";", ["1,234.5", "1,234"], [1234.5, 1234]),
        (";", ["950", "1.020"], [950, 1020]),
        (";", ["9", "10.125"], [9, 10.125]),
        (";", ["80,125", "70,250"], [80.125, 70.25]),
        (",", ['"80,5"', '"1,250"'], [80.5, 1.25]),
        (",", ["950", '"1,020"'], [950, 1020]),
        (",", ["950", "1.020"], [950, 1.02]),
        ("\t", ["1'234.5", "\N{MINUS SIGN}3 €"], [1234.5, -3]),
    ],
)
def test_the_whole_column_settles_the_decimal_mark(delimiter, texts, expected):
    rows = [f"2024-01-0{day}{delimiter}{text}" for day, text in enumerate(texts, 1)]
    assert series_of("\n".join([f"time{delimiter}price", *rows])).value.tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,price\n02/01/2024 10:00,1\n02/01/2024 11:00,2", "line 2.*day or the month comes first. Add DD/MM"),
        ("time,price\n01/01/2024,1\n01/02/2024,2\n01/03/2024,2", "line 3.*day or the month comes first"),
        ("time,price\n13/01/2024,1\n01/14/2024,2\n15/01/2024,2", "line 3.*no date"),
        ("time,price\n2024-01-01,80,5\n2024-01-02,70,5", "line 2.*has 3 fields"),
        ("time,price,volume\n2024-01-01,80\n2024-01-02,70", "line 2.*has 2 fields"),
        ("time;price\n2024-01-01;80,5\n2024-01-02;70.5\n2024-01-03;1,5", "line 3.*decimal comma"),
        ("time,price\n2024-01-01,1\n2024-01-02,dear\n2024-01-03,3", "line 3.*'dear'"),
        ("time,price\n2024-01-O1,1\n2024-01-02,2\n2024-01-03,3", "line 2.*2024-01-O1"),
        ("date,hour,price\n2024-01-01,3,1\n2024-01-01,4,1", "count from 0 or from 1"),
        ("time,area,price\n" + "".join(f"2024-01-0{day},{area},1\n" for day in "123" for area in "NS"), "one 'area'"),
        ("time,price\n2024-01-01,n/e\n2024-01-02,-", "no values under 'price'"),
    ],
)
def test_what_cannot_be_settled_is_refused_with_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        series_of(text)


def test_a_part_of_a_heading_chooses_among_markets(cost):
    text = "Datum;Belgien [€/MWh];Polen [€/MWh]\n15.01.2024;1,5;2,5\n16.01.2024;1;2\n"
    log = by_wall_clock(datetime(2024, 1, 15, 10, tzinfo=BERLIN))
    assert cost(log, text, column="polen") == 2.5
    with pytest.raises(InputError, match=r"Belgien.*Polen.*set 'column'"):
        cost(log, text)


def test_dated_caps_and_failures_meet_a_log_in_another_zone(tmp_path):
    (tmp_path / "log.csv").write_text("submit,runtime,size,limit\n2024-01-15T10:00:00+01:00,7200,1,7200\n")
    (tmp_path / "caps.csv").write_text("time (UTC);cap (kW)\n15.01.2024 08:00;0,5\n15.01.2024 09:30;\n")
    (tmp_path / "failures.csv").write_text("time,node,repair\n2024-01-15T09:10:00Z,0,0\n")
    log = read_workload(tmp_path / "log.csv")
    assert run(log, power=MEGAWATT | {"cap_file": str(tmp_path / "caps.csv")}).metrics["mean_wait"] == 1800
    assert run(log, failures={"log": str(tmp_path / "failures.csv")}).metrics["lost_work"] == 600
    with pytest.raises(InputError, match="decimal or for thousands"):
        read_caps(DataFile("caps.csv", b"time;cap\n0;1.200\n60;1.500\n"))


def test_other_tables_share_the_numbers_and_dates(tmp_path):
    moments, watts = read_caps(DataFile("caps.csv", b"time;cap\n0;1.500\n3.600;25.000,5\n"))
    assert (moments.wall.tolist(), watts.tolist()) == ([0, 3600], [1500, 25000.5])
    log = read_failures(DataFile("a.csv", b"time;node;repair\n13/01/1970 00:01;n1;1.800,5\n"), None)
    assert (log.time.tolist(), log.repair.tolist()) == ([12 * 86400 + 60], [1800.5])
    (path := tmp_path / "readings.csv").write_text("time;node;heat\n45303,25;a;40,5\n")
    with pytest.raises(InputError, match="spreadsheet's count of days"):
        read_readings(path)
    path.write_text("time;node;heat\n12.01.2024 06:00;a;40,5\n")
    assert read_readings(path).values.tolist() == [[40.5]]


def test_assumptions_are_noted(tmp_path):
    (tmp_path / "a.csv").write_text(export(LAYOUTS["entsoe new"], SPRING))
    log = by_wall_clock(SPRING)
    notes = " ".join(read_effects({"power": MEGAWATT, "price.file": str(tmp_path / "a.csv")}).settled(log).notes(log))
    assert "sequence 1 is read" in notes
    assert "taken to be in the file's" in notes


PIECES = st.sampled_from([*',;\t"\n-/.: 0139Z+', " - ", "(CET)", "PM", "n/e", "24:00", "1e999", "hour", "é", ""])


@settings(max_examples=80)
@given(st.sampled_from(list(LAYOUTS)), st.lists(st.tuples(st.floats(0, 1), st.integers(0, 12), PIECES), max_size=4))
@pytest.mark.slow
def test_a_garbled_export_is_read_or_refused(name, edits):
    text = export(LAYOUTS[name], AUTUMN + 3 * HOUR, 3)
    for share, length, piece in edits:
        text = text[: (at := int(share * len(text)))] + piece + text[at + length :]
    try:
        series = series_of(text)
    except InputError as error:
        assert "a.csv" in str(error)  # noqa: PT017
    else:
        assert sorted({*series.time, series.end}) == [*series.time, series.end]
