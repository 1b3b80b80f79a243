import pytest

from voxlatch.errors import VoxlatchError
from voxlatch.settings import read_relock_settings, read_settings

SETTINGS_TEXT = """
name = "front"
roster = "roster"
state = "state"          # the journal's directory

[lock]                   # without this table the door only logs attendance
pin = 17
active_high = true       # no default
unlock_on = "voice"      # or "challenge"; no default
seconds = 3

[mqtt]
url = "mqtt://127.0.0.1:1883"
"""


def write_settings(directory, text, encoding="utf-8"):
    (directory / "door.toml").write_bytes(text.encode(encoding))
    return directory / "door.toml"


def test_paths_are_relative_to_the_file_and_remote_commands_are_off(tmp_path):
    settings = read_settings(write_settings(tmp_path, SETTINGS_TEXT))
    assert (settings.roster, settings.policy.remote_unlock) == (tmp_path / "roster", False)


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    expected = read_settings(write_settings(tmp_path, SETTINGS_TEXT))
    assert (
        read_settings(write_settings(tmp_path, SETTINGS_TEXT.replace("\n", "\r\n"), "utf-8-sig")) == expected
    )


@pytest.mark.parametrize(
    ("original", "replacement", "expected_error"),
    [
        ("seconds", "secnods", "misspelled key `secnods` at `lock`"),
        ("[lock]", "[lokc]", "lokc"),
        ("url", "uri", "uri"),
        ("active_high = true", "", "missing key `active_high`"),
        ('unlock_on = "voice"', "", "missing key `unlock_on`"),
        ("= true", '= "false"', "active_high"),
        ("= 3", "= 3000", "seconds"),
        ("= 3", "= nan", "seconds"),
        ("= 17", "= 40", "pin"),
        ('"front"', '"front/#"', "name"),
        ('"state"', '"roster/state"', "another directory"),
        ('"state"', '"~nobody-here/state"', "no home directory ~nobody-here.* at `state`"),
        ("[mqtt]", '[mqtt]\nca_file = "~nobody-here/ca.crt"', "no home directory ~nobody-here"),
        ('= "voice"', '= "challenge"', "needs a loudspeaker"),
        ("[mqtt]", "[pins]\nled = 17\n[mqtt]", "pin 17 is assigned more than once"),
        ("[mqtt]", '[keypad]\ndevice = "Pad"\n[mqtt]', "missing key `role`"),
        ("[mqtt]", '[keypad]\nrole = "opens"\n[mqtt]', "name a device"),
        ("[mqtt]", '[keypad]\nrole = "opens"\ndevice = " "\n[mqtt]', "keypad.device"),
        ("[mqtt]", '[loudspeaker]\ndevice = "USB"\nlanguage = "de"\ndigits = "fr"\n[mqtt]', "keep one"),
        ("[lock]", 'time_zone = "Berlin"\n[lock]', "time_zone"),
        ("[mqtt]", '[mqtt]\nremote_unlock = true\nprotocol = "3.1.1"', "retained"),
    ],
)
def test_an_invalid_setting_gets_a_specific_one_line_error(tmp_path, original, replacement, expected_error):
    with pytest.raises(VoxlatchError, match=expected_error) as error:
        read_settings(write_settings(tmp_path, SETTINGS_TEXT.replace(original, replacement)))
    assert "\n" not in str(error.value)


def test_an_unrelated_invalid_setting_does_not_prevent_relocking(tmp_path):
    _, wiring = read_relock_settings(
        write_settings(tmp_path, SETTINGS_TEXT.replace("seconds", "secnods").replace("name", "nmae"))
    )
    assert (wiring.pin, wiring.active_high) == (17, True)
