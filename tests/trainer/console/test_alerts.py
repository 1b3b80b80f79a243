"""Alerts by webhook and by mail. tests/release/test_console.py raises them from a running door."""

import re

from tests.attendance.harness import make_event, store_payloads
from tests.harnesses.alert_receivers import run_mail_server, run_webhook
from tests.harnesses.console import create_client, submit_form
from voxlatch_trainer.admin.doors import KnownDoor, add_doors
from voxlatch_trainer.console import alerts
from voxlatch_trainer.console.app import create_app
from voxlatch_trainer.console.roles import Role


def test_each_alert_is_sent_once_and_only_a_forced_door_has_no_grace_period(services, monkeypatch):
    client = create_client(create_app(services, lambda: None), services, "Owner", Role.ADMINISTRATOR)
    add_doors(services.options.roster_directory, {"door": KnownDoor(name="back")})  # which is never contacted
    store_payloads(services.database, make_event(event_type="alarm", reason="forced", speaker=None))
    with run_webhook() as webhook, run_mail_server() as mail:
        for receiver in (webhook, mail):
            submit_form(client, "/manage/alerts", action="add", url=receiver.url)
        services.alerts.send_due_alerts()
        assert webhook.titles == mail.titles == ["Door front was forced open"]
        monkeypatch.setattr(alerts, "GRACE_PERIOD_S", 0)
        for _ in range(2):
            services.alerts.send_due_alerts()
        assert webhook.titles[1:] == mail.titles[1:] == ["Door back is out of date"]
        page = client.get("/manage/alerts").text
        test_fields = {"action": "test", "target": re.search(r'name="target" value="(\d+)"', page)[1]}
        assert submit_form(client, "/manage/alerts", **test_fields).status_code == 303
    assert webhook.titles[-1] == "Test alert from voxlatch"
    assert "/secret" not in page
    assert "was not delivered" in submit_form(client, "/manage/alerts", **test_fields).text
