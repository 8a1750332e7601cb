"""Tables as people save them give what a clean one gives, or a message that names the cause."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fieldfix.drivers.files import sheet
from fieldfix.drivers.files.nodes import read_nodes
from fieldfix.drivers.files.output import write_csv
from fieldfix.drivers.files.readings import read_readings
from fieldfix.drivers.readings import Position, Range, Signal, Value
from tests.files.conftest import save

CLEAN = "time,a,b,range\n0.5,0837,Bøje,1234.5\n1.5,0E15,Bøje,7.25\n"
RANGES = [Range("0837", "Bøje", 1234.5, time=0.5), Range("0E15", "Bøje", 7.25, time=1.5)]
NOON = 1_710_504_000.0  # 2024-03-15 12:00 UTC


def read(text, encoding="utf-8"):
    return read_readings(save("r.csv", text, encoding))


def times(*cells, title="time"):
    rows = "".join(f"{cell};A;B;1\n" for cell in cells)
    return [reading.time for reading in read(f"{title};a;b;range\n{rows}")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(encoding, newline):
    assert read(CLEAN.replace("\n", newline), encoding) == RANGES


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("rows_above", [0, 2000])
def test_one_accented_id_reads_the_same_in_any_table(encoding, rows_above):
    for name in ["é", "Süd", "Å1", "€", "µ", "Œ", *([] if encoding == "cp1252" else "ΩЖ北")]:
        text = "a,b,range\n" + "A,B,1\n" * rows_above + f"{name},B,2\n"
        assert read(text, encoding)[-1].a == name


@pytest.mark.parametrize(
    "text",
    [
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", " ", "   ", " , ")),
        CLEAN.replace(",", ";").replace(".", ","),
        "time;a;b;range\n0,5;0837;Bøje;1.234,5\n1,5;0E15;Bøje;7,25\n",
        "time;a;b;range\n0,5;0837;Bøje;1\xa0234,5\n1,5;0E15;Bøje;7,25\n",
        CLEAN.replace("1234.5", '"1,234.5"'),
        CLEAN.replace("time,a,b,range", " Time ,A,B,RANGE"),
        CLEAN.replace("time,a,b,range", "Timestamp,Tag,Anchor,Distance"),
        "range,b,remark,a,time\n1234.5,Bøje,fine,0837,0.5\n7.25,Bøje,,0E15,1.5",
        "Survey; north pier,,,\n# Date,2024\n,,,\n" + CLEAN,
        "sep=,\n" + CLEAN,
        f"```csv\n{CLEAN}```\n",
        CLEAN.replace("\n", "\n\n , ,\n") + "Total,,,1241.75\n",
        CLEAN.replace("\n1.5", "\n# moved the tag, slowly\ntime,a,b,range\n1.5"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("0837", "\xa00837\u200b"),
        "time_ms,a,b,range_mm\n500,0837,Bøje,1234500\n1500,0E15,Bøje,7250\n",
        "Time [s],a,b,Range (cm)\n0.5,0837,Bøje,123450\n1.5,0E15,Bøje,725\n",
        "time,a,b,range\nms,,,cm\n500,0837,Bøje,123450\n1500,0E15,Bøje,725\n",
        "time (ms since boot),a,b,range,unit\n500,0837,Bøje,123450,cm\n1500,0E15,Bøje,7.25,\n",
        "time,a,b,range,range_min,rssi,id\n.5,0837,Bøje,1234.5,1,-60,1\n1.5,0E15,Bøje,7.25,1,-70,2",
    ],
)
def test_saved_another_way(text):
    assert read(text) == RANGES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        ("a,b,range\nA,B,1\nA,C,2\0\0\x005\n", "line 3: holds NUL bytes"),
        ("time,a,b,range\n", "no rows below the header"),
        ("time,a,range\n1,A,2\n", "no header with the columns a,b,range"),
        ("a,b,range\nA,B,\n", "no row holds a measurement"),
        ("Title\n\na,b,range\nA,B,1\n\nA,C,far\n", "line 6: range 'far' is not a number"),
        ("time,a,b,range\n#REF!,A,B,1\n2,A,B,1\n3,A,B,1\n", "line 2: time '#REF!' is not a"),
        ("a,b,range\nA,B,1_0\n", "line 2: range '1_0' is not a number"),
        ("a,b,range\nA,B,1e999\n", "line 2: range '1e999' is not finite"),
        ("a,b,range\nA,B,1,5\n", "line 2: 4 cells under a header of 3; decimal commas"),
        ("a,b,range\nA,,1\n", "line 2: column 'b' is empty"),
        ("time,a,b,range\n1,A,B,1\n,A,B,1\n", "line 3: the time is missing"),
        ("a,b,range,Range\nA,B,1,2\n", "two columns are named 'range'"),
        ("a,b,range (ns)\nA,B,1\n", "'ns', which is not a known unit of length"),
        ("a,b,range,unit\nA,B,1,ns\n", "line 2: the unit 'ns' is not a known unit of length"),
        ("time (ticks),a,b,range\n1,A,B,1\n", "'ticks', which is not a known unit of time"),
        ("time (CET),a,b,range\n2024-03-15 13:00,A,B,1\n", "'CET', which is a zone's name"),
        ("date,hour,a,b,range\n2024-03-15,1200,A,B,1\n", "line 2: hour"),
        ('a,b,range,note\nA,B,1,"oops\nA,C,2,\n', "is a quote left open"),
        ("a,b,range\nA,\x1b[31m,1\n", "control character"),
        (f"a,b,range\nA,{'B' * 200},1\n", "longer than 128"),
        ("a\tb\trange\nA\tB\t1,234\n", "line 2: range '1,234' may be about 1 or a thousand times"),
        ("time;a;b;range\n0,5;A;B;1.234\n", "may be about 1 or a thousand times"),
        ("a;b;range\nA;B;1.5\nA;C;2,5\n", "line 3: range '2,5' does not use the decimal mark"),
    ],
)
def test_a_fault_is_named(text, message):
    with pytest.raises(ValueError, match=r"^r\.csv") as raised:
        read(text)
    assert message in str(raised.value)


def test_three_decimals_are_not_thousands():
    assert (
        read("a;b;range\nA;B;2,589\n") == read("a;b;range\nA;B;2.589\n") == [Range("A", "B", 2.589)]
    )


def test_workbooks_and_huge_files_are_refused(monkeypatch):
    with pytest.raises(ValueError, match="save the sheet as CSV"):
        read_readings(save("r.xlsx", "PK"))
    monkeypatch.setattr(sheet, "MAX_BYTES", 10)
    with pytest.raises(ValueError, match="at most"):
        read(CLEAN)


def test_rows_with_no_measurement_are_skipped_and_counted(caplog):
    assert read(CLEAN + "2,A,B,\n3,A,B,NaN\n4,A,B,#N/A\n") == RANGES
    assert "skipped 3 of 5 rows" in caplog.text


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-03-15T12:00:00", "2024-03-15 12:00", "2024-03-15T12:00:00Z", "2024/03/15 12:00"),
        *("2024-03-15T17:30:00+05:30", "2024-03-15 13:00:00 +0100", "2024-03-15 13:00 GMT+1"),
        *(
            "15/03/2024 12:00",
            "3/15/2024 12:00:00 PM",
            "15.03.2024 12:00:00,000",
            "15 Mar 2024 12:00",
        ),
        *("Fri Mar 15 12:00:00 UTC 2024", "20240315120000", "202403151200"),
        *("1710504000", "1710504000,0", "1710504000000", "1710504000000000000"),
    ],
)
def test_spellings_of_a_time(cell):
    assert times(cell) == [NOON]


def test_the_header_or_another_row_settles_the_order_of_a_date():
    march_4 = NOON - 11.5 * 86_400
    assert times("04/03/2024", "15/03/2024")[0] == march_4
    assert times("03/04/2024", "03/15/2024")[0] == march_4
    assert times("04/03/2024", title="Date (DD/MM/YYYY)") == [march_4]
    assert times("03/04/2024", title="Date (MM/DD/YYYY)") == [march_4]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["04/03/2024", "05/03/2024"], "line 2: time '04/03/2024' may have the day or the month"),
        (["15/03/2024", "03/15/2024"], "line 3: time '03/15/2024' has the month first"),
        (["2024-03-15 12:00 CST"], "zone name CST"),
        (["2024-03-15", "soon"], "line 3: time 'soon' is not a date"),
        (["2024-02-30"], "is not a date"),
        (["24-03-15 12:00"], "may have the year first or last"),
        (["24/03/15", "24/03/16"], "may have the year first or last"),
        (["15 Mar"], "is not a full date"),
    ],
)
def test_an_unclear_time_is_refused(cells, message):
    with pytest.raises(ValueError, match=message):
        times(*cells)


def test_times_in_other_forms():
    assert times("45366.5", "45366.5000115741") == [NOON, NOON + 1]  # a spreadsheet's days
    assert times("45366.5", "45366.75") == [45366.5, 45366.75]
    assert times("45366.5", title="date") == [NOON]
    assert times("23:59:59", "00:00:01.5") == [86_399, 86_401.5]
    assert times("15.03.2024;12:00", title="Date;Time") == [NOON]
    assert times("2024;3;15;12", title="year;month;day;hour") == [NOON]
    assert times("2024-03-15 04:00", title="Date Time, GMT-08:00") == [NOON]


@pytest.mark.parametrize(
    ("title", "cells"),
    [
        ("date;hour", "2024-03-15;12"),
        ("date;hour;minute;second", "15/03/24;12;0;0"),
        ("date;hour", "2024-03-15;12:00"),
        ("date;hour", "2024-03-15 12:00;12"),
        ("date;time", "2024-03-15 00:00:00;12:00"),
        ("date;time", "2024-03-15;1710504000"),
        ("Datum;Uhrzeit", "15.03.2024;12.00.00"),
        ("year;month;day;time", "2024;3;15;12:00"),
        ("year;month;time", "2024;3;2024-03-15 12:00"),
        ("time (days since 1950-01-01)", "27102.5"),
        ("time [hours since 2024-03-15T01:00:00+01:00]", "12"),
        ("time (DD-MM-YY)", "15-03-24 12:00"),
        ("time (local)", "1710504000"),
        ("UTC", "2024-03-15 12:00:00 UTC"),
    ],
)
def test_the_header_says_how_to_read_a_time(title, cells):
    assert times(cells, title=title) == [NOON]


def test_other_kinds_of_reading():
    assert read("a,b,RSSI (dBm)\nA,B,\u221260\n") == [Signal("A", "B", -60)]
    assert read("time,node,quantity,value,unit,qc\n1,N,temperature,4,degC,1\n2,N,ph,9,,4\n") == [
        Value("N", "temperature", 4, "degC", time=1)
    ]
    assert read("time,node,lon,lat,Temperature (°C),note\n1,N,10,60,4,calm\n") == [
        Position("N", lonlat=(10, 60), time=1),
        Value("N", "temperature", 4, "°C", time=1),
    ]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (",A,B,C\nA,0,3,4\nB,,0,5\nC,,,0\n", "ABC"),
        ("Tape survey\n\nrange (cm);A;C;B\nA;-;400;300\nB;;500;-\nC;;-;\n", "ABC"),
        (",7,8,9\n7,,3,4\n8,,,5\n9,,,\n", "789"),
        ("c,b,a,id\n4,3,0,A\n5,0,3,B\n0,5,4,C\n", "ABC"),
        ("from,A,B,C,Remarks\nA,0,3,4,\nB,,0,5,windy\nTotal,0,3,9,\n", "ABC"),
        ("0,3,4\n3,0,5\n4,5,0\n", "012"),
        ("0.0 3.0 4.0\n3.0 0.0 5.0\n4.0 5.0 0.0\n", "012"),
    ],
)
def test_a_square_matrix(text, names):
    a, b, c = names
    found = {(*sorted((r.a, r.b)), r.range) for r in read(text)}
    assert found == {(a, b, 3), (a, c, 4), (b, c, 5)}


def test_nodes(caplog):
    nodes = read_nodes(save("n.csv", "Name;X (cm);Y (cm);z;std;offset\n01;150;0;2,5;0,1;\n#2;;;\n"))
    assert (nodes.positions, nodes.geographic) == ({"01": (1.5, 0, 2.5)}, False)
    assert (nodes.amounts("std", "m"), nodes.amounts("offset", "m")) == ({"01": 0.1}, {})
    assert "'#2' has no position" in caplog.text
    nodes = read_nodes(save("n.csv", "station,Latitude,Longitude,z\nA,60,-5,\n"))
    assert (nodes.positions, nodes.geographic) == ({"A": (-5, 60)}, True)


@pytest.mark.parametrize(
    "text",
    [
        "node,Longitude (°W),Latitude (deg S)\nA,5,60\n",
        "node,lon (degrees_west),lat (degrees)\nA,5,-60\n",
        "node,lon (°W),lat (°N)\nA,-5,-60\n",
    ],
)
def test_degrees_west_and_south(text):
    assert read_nodes(save("n.csv", text)).positions == {"A": (-5, -60)}


def test_offsets_are_converted_as_differences():
    nodes = read_nodes(save("n.csv", "node,x,y,offset (°F),std_cm\nA,0,0,1.8,50\n"))
    assert nodes.amounts("offset", "degC") == {"A": pytest.approx(1)}
    assert nodes.amounts("std", "m") == {"A": 0.5}
    with pytest.raises(ValueError, match="'offset' is in '°F', and not in 'm'"):
        nodes.amounts("offset", "m")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("node,x,y\nA,0,0\nA,1,1\n", "line 3: node 'A' is listed twice"),
        ("node,x,y,z\nA,0,0,1\nB,1,1,\n", "line 3: node 'B' lacks one of its 3 coordinates"),
        ("node,lon,lat\nA,53,-130\n", "line 2: .* are they swapped"),
        ("node,x,y\nA,0,0\n,1,1\n", "line 3: the node has no id"),
        ("node,x,y,std\nA,0,0,-1\n", "std -1 is negative"),
    ],
)
def test_faulty_nodes(text, message):
    with pytest.raises(ValueError, match=message):
        read_nodes(save("n.csv", text)).amounts("std", "m")


ids = st.text("'=+-@\"#,; 1eTotal.", min_size=1, max_size=8).filter(lambda t: t == t.strip())


@given(st.lists(st.tuples(ids, ids, st.floats(0, 1e6)), min_size=1, max_size=5))
@example([("Total", "=1+1", 1.0), ("# 1", "'=1", 2.0), ("-1", "@a", 3.0)])
def test_what_is_written_reads_back(rows):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "r.csv")
        write_csv(path, ["a", "b", "range"], rows)
        assert read_readings(path) == [Range(*row) for row in rows]


@given(st.sampled_from(["time,a,b,range", "time;node;value;x;y;qc", ",A,B"]), st.data())
def test_junk_gives_readings_or_a_message(header, data):
    pieces = [*',,,;;\n\n"-:./ \0#', "A", "B", "1", "12", "2024", "1e9", "nan", "Mar", "pm", "é"]
    text = "".join(data.draw(st.lists(st.sampled_from(pieces), max_size=25)))
    with tempfile.TemporaryDirectory() as folder:
        path = save(Path(folder, "r.csv"), f"{header}\n{text}")
        try:
            outcome = read_readings(path) and str(path)
        except ValueError as error:
            outcome = str(error)
        assert outcome.startswith(str(path))
