import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldfix.runtime.frames import Frame, central_longitude, wrap
from fieldfix.runtime.site import edit_site, load_site, parse_site
from fieldfix.runtime.starter import starter_site


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[anchors]\nA = [1, 2\nB = [3, 4]", "line 3"),
        ('[anchors]\nA = [1, "x"]', "anchors.A: Expected `float`"),
        ("[anchors]\nA = [1, nan]", "anchors.A"),
        ("[anchor]\nA = [1, 2]", "unknown setting anchor; did you mean anchors?"),
        ('[[sources]]\nSerial = "x"', "sources[1].Serial; did you mean serial?"),
        ('[[sources]]\nformat = "csv"', "sources[1]: a source needs exactly one of"),
        ("[anchors]\nA = [1, 2]\nB = [1, 2]", "anchors A and B have the same position"),
        ("[anchors]\nA = [1, 2, 3]\nB = [1, 4]", "anchor B has no height"),
        ("[anchors]\nA = [1, 2]\n[nodes.B]\nlonlat = [3, 4]", "needs site.origin"),
        ('[site]\nframe = "geographic"\n[anchors]\nA = [1, 200]', "A is not at [lon, lat]"),
        ('[nodes.A]\naliases = ["1"]\n[nodes.B]\naliases = ["1"]', "alias 1 of A"),
        ("[zones.a]\npolygon = [[0, 0], [1, 1], [3, 3]]", "zones.a: the polygon's corners lie in"),
        (
            "[zones.a]\npolygon = [[0, 0], [5, 0], [0, 5], [5, 5]]",
            "zones.a: the polygon's sides cross",
        ),
        ("[site]\noutline = [[0, 0], [5, 0], [0, 5], [5, 5]]", "site.outline: the polygon's sides"),
        ("version = 2\nfuture = true", "needs a newer fieldfix"),
        ("a = " + "[" * 5000, "site.toml"),
        ("#" * 5_000_000, "over the limit"),
    ],
    ids=lambda text: text[:30],
)
def test_a_faulty_site_file_is_refused_with_the_setting(text, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        parse_site(text, Path("site.toml"))


def test_a_zone_may_span_the_date_line_and_repeat_its_first_corner():
    corners = [[178, 0], [-178, 0], [-178, 3], [179, 1], [177, 3], [178, 0]]
    text = f'[site]\nframe = "geographic"\n[zones.a]\npolygon = {corners}'
    assert len(parse_site(text, Path("site.toml")).zones["a"].polygon) == 6


def test_a_version_1_site_file_opens_whole():
    site = load_site(Path(__file__).with_name("version-1.toml"))
    assert site.layout.nodes["B7"].sensors["temperature"].offset == -0.2
    assert (site.targets["B7"], site.zones["dock"].keep_out) == ((5, 6), True)
    assert [source.format for source in site.sources] == ["json", "csv"]
    assert site.layout.paths == ["temperature.npz", "plan.png"]


def test_an_edit_keeps_comments_and_a_faulty_one_changes_nothing(tmp_path):
    path = tmp_path / "site.toml"
    path.write_text("# the quay\n[anchors]\nA = [0, 0]  # on the mast\nB = [5, 0]\n")
    site = edit_site(path, {"anchors": {"A": [1, 1], "B": None}, "nodes": {"a.b": {"offset": 1}}})
    text = path.read_text()
    assert (site.anchors, site.nodes["a.b"].offset) == ({"A": (1, 1)}, 1)
    assert "# the quay" in text
    assert "# on the mast" in text
    for patch in (
        {"anchors": {"A": [1]}},
        {"anchors": {"A": [None, 1]}},
        {"anchors": {"A": {"x": 1}}},
    ):
        with pytest.raises(ValueError, match=r"site\.toml"):
            edit_site(path, patch)
    assert path.read_text() == text


def test_an_edit_reaches_a_table_that_is_written_in_several_places(tmp_path):
    path = tmp_path / "site.toml"
    path.write_text("[nodes.A]\n[log]\n[nodes.B]\n[server]\n[nodes.A.sensors.ph]\n")
    site = edit_site(path, {"nodes": {"C": {"offset": 0.3, "position": (1, 2)}}})
    assert (site.nodes["C"].offset, site.nodes["C"].position) == (0.3, (1, 2))


def test_an_edit_among_dotted_keys_is_right_or_refused(tmp_path):
    path = tmp_path / "site.toml"
    path.write_text(text := "nodes.A.height = 1\nanchors.B = [0, 0]\n")
    try:
        outcome = list(edit_site(path, {"nodes": {"C": {"offset": 1}, "D": {}}}).nodes)
    except ValueError as error:
        outcome = "dotted keys" in str(error) and path.read_text() == text
    assert outcome in (True, ["A", "C", "D"])


def test_the_comments_of_a_starter_file_can_be_taken_in_after_an_edit(tmp_path):
    path = tmp_path / "site.toml"
    path.write_text(starter_site("quay", "json", {"serial": "port"}))
    edit_site(path, {"anchors": {"A9": [3, 4]}})
    path.write_text(re.sub(r"(?m)^# (?=\[nodes|offset)", "", path.read_text()))
    site = load_site(path)
    assert (list(site.anchors), list(site.nodes)) == (["A9"], ["pump"])


def test_a_file_saved_on_windows_opens(tmp_path):
    path = tmp_path / "site.toml"
    path.write_bytes('[site]\r\nname = "Bréhat"\r\n'.encode("utf-8-sig"))
    assert load_site(path).site.name == "Bréhat"
    path.write_bytes('[site]\r\nname = "Bréhat"\r\n'.encode("cp1252"))
    with pytest.raises(ValueError, match="save it as UTF-8"):
        load_site(path)


metres = st.floats(-5000, 5000)


@given(st.floats(-180, 180), st.floats(-85, 85), st.floats(0, 360), metres, metres)
def test_metres_on_the_plane_agree_with_geodesics(lon, lat, bearing, x, y):
    frame = Frame(False, (lon, lat), bearing)
    lonlat = frame.to_lonlat((x, y))
    assert frame.from_lonlat(lonlat) == pytest.approx((x, y), abs=1e-3)
    flat, curved = frame.course((0, 0), (x, y)), Frame(True).course((lon, lat), lonlat)
    assert curved[0] == pytest.approx(flat[0], abs=0.01)
    assert flat[0] < 1 or np.cos(np.radians(curved[1] - flat[1])) > 1 - 1e-8


def test_covariances_turn_with_the_bearing():
    along_y = np.array([[[0.0, 0.0], [0.0, 4.0]]])
    turned = Frame(False, (0, 0), 45).convert_covariance(along_y, Frame(True))
    assert turned == pytest.approx(np.full((1, 2, 2), 2))


@pytest.mark.parametrize(
    ("longitudes", "span"), [([170, -170], 20), ([355, 5], 10), ([0, 90, 180, 270], 270)]
)
def test_longitudes_are_drawn_in_the_narrowest_window(longitudes, span):
    points = np.column_stack([longitudes, np.zeros(len(longitudes))])
    assert np.ptp(wrap(points, central_longitude(longitudes))[:, 0]) == span
