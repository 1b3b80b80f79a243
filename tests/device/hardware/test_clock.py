import time

import pytest

from voxlatch.hardware.clock import agrees_with_rtc


@pytest.mark.parametrize(("behind_s", "trusted"), [(1, True), (3600, False)])
def test_the_clock_is_trusted_when_it_agrees_with_the_rtc(tmp_path, behind_s, trusted):
    (tmp_path / "rtc").write_text(f"{int(time.time()) - behind_s}\n")
    assert agrees_with_rtc(tmp_path / "rtc") == trusted


def test_a_missing_rtc_or_one_that_lost_power_is_not_trusted(tmp_path, monkeypatch):
    assert not agrees_with_rtc(tmp_path / "rtc")
    monkeypatch.setattr(time, "time", lambda: 946_684_830)
    (tmp_path / "rtc").write_text("946684830\n")
    assert not agrees_with_rtc(tmp_path / "rtc")
