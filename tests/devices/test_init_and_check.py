import re
import tomllib

import numpy as np
import pytest

import fieldfix
from fieldfix.drivers.decoders import FORMATS
from fieldfix.runtime.models import save_model
from fieldfix.runtime.site import load_site

ANCHORS = "[anchors]\nA = [0, 0]\nB = [20, 0]\nC = [20, 15]\nD = [0, 15]\n"
BROKER = '[[sources]]\nmqtt = "mqtt://127.0.0.1"\ntopic = "t"\n'


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "site.toml"


@pytest.mark.parametrize("format", FORMATS)
def test_init_writes_a_valid_site_for_each_format(format, site, run_cli):
    assert run_cli("init", "--format", format).exit_code == 0
    assert load_site(site).sources[0].format == format
    assert run_cli("check").exit_code == 0


@pytest.mark.parametrize("format", ["dwm1001", "zigbee2mqtt"])
def test_the_commented_settings_are_valid_too(format, site, run_cli):
    run_cli("init", "--kit", format, "--name", 'the "old" {pier}')
    site.write_text(re.sub(r"(?m)^# (?=\[|\w+ = [^.])", "", site.read_text()))
    loaded = load_site(site)
    assert loaded.site.name == 'the "old" {pier}'
    assert len(loaded.anchors) == 3
    assert "Error: site.toml: temperature.npz: No such file" in run_cli("check").output


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--format", "trek100"], "did you mean 'trek1000'"),
        (["--format", "tasmota", "--port", "/dev/ttyUSB0"], "MQTT only"),
        (["--mqtt", "mqtt://me:hunter2@127.0.0.1"], "holds a password"),
        (["--port", "p", "--topic", "t"], "either"),
    ],
)
def test_init_writes_nothing_for_bad_options(words, message, site, run_cli):
    result = run_cli("init", *words)
    assert result.exit_code == 1
    assert message in result.output
    assert "hunter2" not in result.output
    assert not site.exists()


@pytest.mark.parametrize("words", [[], ["--remote", "--format", "csv"]])
def test_init_never_overwrites(words, site, run_cli):
    site.write_text("# mine\n")
    assert "exists already" in run_cli("init", *words).output
    assert site.read_text() == "# mine\n"


def test_remote_changes_only_the_server_and_can_be_repeated(site, run_cli):
    mine = f'# mine\n{ANCHORS}\n[server]\nlisten = "127.0.0.1:9000"\n'
    site.write_text(mine)
    first = run_cli("init", "--remote", "--host", "pi.example.org").output
    operator, viewer = re.findall(r"wss://\S+@pi\.example\.org:9000/\w+", first)
    assert operator != viewer
    assert site.read_text().startswith(f"# mine\n{ANCHORS}")
    assert tomllib.loads(site.read_text())["server"]["listen"] == "0.0.0.0:9000"
    assert run_cli("init", "--remote", "--host", "pi.example.org").output == first
    assert "secret" not in run_cli("check").output


def test_remote_leaves_a_certificate_of_the_users_own(site, run_cli):
    site.write_text('[server]\ncertificate = "mine.crt"\nkey = "mine.key"\n')
    assert "certificate of its own" in run_cli("init", "--remote").output
    assert load_site(site).server.certificate == "mine.crt"


def test_check_of_a_good_site_leaves_no_trace(site, run_cli):
    site.write_text(ANCHORS + BROKER)
    output = run_cli("check").output
    assert "Warning" not in output
    assert "errors of 0.10 m" in output
    assert "valid: 1 source, 4 anchors." in output
    assert list(site.parent.iterdir()) == [site]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[ancors]", "did you mean anchors"),
        (BROKER + 'format = "dwm1001"\noptions = {nod = "T"}', "did you mean 'node'"),
        (BROKER + 'username = "u"\npassword_file = "absent"', "absent: No such file"),
        (BROKER + 'username = "u"\npassword_env = "FIELDFIX_UNSET"', "is not set"),
        ('[server]\nlisten = "0.0.0.0:8750"', "needs a certificate"),
        ('[publish]\nmqtt = "http://127.0.0.1"', "publish:"),
        (BROKER.replace('"t"', '"#"') + '[publish]\nmqtt = "mqtt://127.0.0.1:1883"', "its own"),
        ('[log]\ndir = "site.toml/log"', "log.dir"),
        ('[fields.t]\nmodel = "site.toml"', "fields.t"),
    ],
)
def test_check_refuses_what_run_would(text, message, site, run_cli):
    site.write_text(text)
    result = run_cli("check")
    assert result.exit_code == 1
    assert message in result.output


def test_check_tells_every_error_including_frames_that_do_not_join(site, run_cli):
    rng = np.random.default_rng(0)
    model = fieldfix.plan(rng.normal(size=(30, 20)), 3, coords=rng.uniform(0, 9, (20, 2)))
    save_model(model, site.with_name("local.npz"))
    site.write_text(
        '[nodes.B]\nlonlat = [4, 50]\n[fields.t]\nmodel = "local.npz"\n[[sources]]\nmqtt = "x"\n'
    )
    errors = [line for line in run_cli("check").output.splitlines() if line.startswith("Error")]
    assert [line.split(": ")[2] for line in errors] == ["sources[1]", "fields.t"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ANCHORS, "no [[sources]]"),
        (ANCHORS.replace("15]", "1]") + BROKER, "corridor"),
        ('[[sources]]\nserial = "absent"', "will wait for it"),
        (BROKER + 'username = "u"\npassword_file = "site.toml"', "chmod 600"),
        (
            BROKER.replace("127.0.0.1", "example.org") + 'username = "u"\npassword_env = "PATH"',
            "unencrypted",
        ),
        ("[site]\ntag_height = 1\n[anchors]\nA = [0, 0]", "tag_height is not used"),
    ],
)
def test_check_warns(text, message, site, run_cli):
    site.write_text(text)
    site.chmod(0o644)
    result = run_cli("check")
    assert result.exit_code == 0
    assert message in result.output


def test_remote_listens_no_wider_than_asked(tmp_path, run_cli):
    site = tmp_path / "site.toml"
    for host in "127.0.0.1", "harbour.example":
        assert run_cli("init", site, "--remote", "--host", host).exit_code == 0
        assert tomllib.loads(site.read_text())["server"]["listen"] == "127.0.0.1:8750"
