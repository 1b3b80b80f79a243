"""The shipped broker settings, certificates and ACL, in a real Mosquitto."""

import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from typing import get_args

from tests.harnesses.broker import Mosquitto, MqttObserver
from tests.harnesses.daemon import DaemonHarness, summarize_events
from tests.harnesses.waiting import wait_until
from voxlatch.mqtt.client import MAX_PACKET_BYTES
from voxlatch.mqtt.schema import TopicSuffix

DEPLOY = Path(__file__).parents[2] / "deploy/mosquitto"


DOORS, SERVICES = ["front", "back"], ["attendance", "homeassistant", "display"]
DOOR_SUFFIXES = ["event", "replay", "health", "availability", "prompt"]


def make_shipped_broker(tmp_path, *extra_users, extra_acl=""):
    users = dict.fromkeys([*DOORS, *SERVICES, *extra_users], "secret")
    broker = Mosquitto(tmp_path, tls=True, users=users, acl=(DEPLOY / "voxlatch.acl").read_text() + extra_acl)
    subprocess.run(
        [DEPLOY / "make-certificates.sh", "broker.local", "127.0.0.1"], cwd=broker.directory, check=True
    )
    broker.ca_file = broker.directory / "ca.crt"
    shipped = (
        (DEPLOY / "voxlatch.conf").read_text().replace("listener 8883", f"listener {broker.port} 127.0.0.1")
    )
    for prefix in ("/etc/mosquitto/certs/", "/etc/mosquitto/voxlatch."):
        shipped = shipped.replace(prefix, f"{broker.directory}/")
    user = (broker.directory / "mosquitto.conf").read_text().splitlines()[0]
    (broker.directory / "mosquitto.conf").write_text(f"{user}\n{shipped}")
    return broker


def get_expected_access(login):
    """Return the sets of topics that `login` may write and read."""

    def list_topics(suffixes, doors):
        return {f"voxlatch/{door}/{suffix}" for door in doors for suffix in suffixes}

    def list_foreign_topics(suffixes):
        return list_topics(suffixes, {*DOORS, *SERVICES} - {login})

    discovery = {name: f"homeassistant/device/voxlatch/{name}/config" for name in DOORS + SERVICES}
    home_topics = {"homeassistant/status", *discovery.values()}
    match login:
        case "attendance":
            return list_foreign_topics(["resend"]), list_foreign_topics(DOOR_SUFFIXES[:4])
        case "homeassistant":
            readable = list_foreign_topics(["event", "health", "availability"])
            return list_foreign_topics(["command"]) | home_topics, readable | home_topics
        case "display":
            return set(), list_foreign_topics(["prompt"])
    return (
        list_topics(DOOR_SUFFIXES, [login]) | {discovery[login]},
        list_topics(["resend", "command"], [login]) | {discovery[login], "homeassistant/status"},
    )


def test_each_login_can_read_and_write_only_its_own_topics(tmp_path):
    logins = DOORS + SERVICES
    topics = [f"voxlatch/{name}/{suffix}" for name in logins for suffix in get_args(TopicSuffix)]
    topics += [f"homeassistant/device/voxlatch/{name}/config" for name in logins] + [
        "homeassistant/status",
        "x",
    ]
    root_acl = "\npattern readwrite barrier\nuser root\ntopic readwrite #\n"
    with make_shipped_broker(tmp_path, "root", extra_acl=root_acl) as broker, ExitStack() as stack:
        clients = {
            name: stack.enter_context(MqttObserver(broker.build_settings(name))) for name in [*logins, "root"]
        }
        for name, client in clients.items():
            for topic in topics:
                client.client.publish(topic, name, 1)
            client.publish("barrier", name)
        wait_until(lambda: all("root" in client.get_payloads("barrier") for client in clients.values()))

        def list_received(receiver, sender):
            return {topic for topic in topics if sender in clients[receiver].get_payloads(topic)}

        for login in logins:
            assert (list_received("root", login), list_received(login, "root")) == get_expected_access(login)


def test_the_broker_stores_no_oversized_message(tmp_path):
    with make_shipped_broker(tmp_path) as broker:
        with MqttObserver(broker.build_settings("homeassistant")) as sender:
            sender.publish("homeassistant/small", bytes(MAX_PACKET_BYTES - 100), retain=True)
            sender.client.publish("homeassistant/large", bytes(MAX_PACKET_BYTES), retain=True)
            wait_until(lambda: "oversize packet" in (broker.directory / "log").read_text())
        with MqttObserver(broker.build_settings("homeassistant", "3.1.1")) as reader:
            reader.publish("homeassistant/last", "1")
            wait_until(lambda: reader.get_payloads("homeassistant/last"))
    assert [message.topic for message in reader.messages] == ["homeassistant/small", "homeassistant/last"]


def test_a_door_works_with_the_shipped_broker_settings(tmp_path):
    broker = make_shipped_broker(tmp_path)
    login = {"username": "front", "password_file": str(broker.get_password_file("front"))}
    mqtt = {"url": broker.url, "ca_file": str(broker.ca_file), "remote_unlock": True, **login}
    with ExitStack() as stack:
        stack.enter_context(broker)
        back, attendance, home = (
            stack.enter_context(MqttObserver(broker.build_settings(name)))
            for name in ["back", "attendance", "homeassistant"]
        )
        door = stack.enter_context(DaemonHarness(tmp_path, mqtt=mqtt)).start(piped=True)
        wait_until(lambda: home.get_payloads("homeassistant/device/voxlatch/front/config"), "discovery")
        back.publish("voxlatch/front/event", {"forged": True})
        for sender in (back, attendance, home):
            sender.publish("voxlatch/front/command", {"command": "unlock", "time": time.time()})
        event = door.wait_for_event("unlocked")
        attendance.publish("voxlatch/front/resend", {"epoch": event["epoch"], "first_seq": 1, "last_seq": 9})
        assert wait_until(lambda: attendance.get_json_payloads("voxlatch/front/replay")) == [event]
        door.stop()
        assert summarize_events(door.read_events()) == [("unlocked", "remote", None)]
        assert (attendance.get_json_payloads("voxlatch/front/event"), back.messages) == ([event], [])
        assert "denied" not in door.read_log()


def test_the_user_name_pattern_is_a_whole_topic_level_as_mosquitto_2_1_requires():
    rules = [
        line for line in (DEPLOY / "voxlatch.acl").read_text().splitlines() if line.startswith("pattern")
    ]
    assert {level for rule in rules for level in rule.split()[-1].split("/") if "%" in level} == {"%u"}
