from contextlib import contextmanager

import pytest
from msgspec.structs import replace
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from tests.harnesses.broker import Mosquitto, MqttObserver
from tests.harnesses.waiting import wait_until
from voxlatch.errors import VoxlatchError
from voxlatch.mqtt.client import MAX_PACKET_BYTES
from voxlatch.mqtt.connection import BrokerSettings, Connection


@contextmanager
def open_connection(settings):
    connection = Connection(settings, "test")
    connection.start()
    yield connection
    connection.stop()


@pytest.fixture
def secure_broker(tmp_path):
    with Mosquitto(tmp_path, tls=True, users={"front": "sésame"}) as broker:
        yield broker


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_logs_in_over_tls_with_a_password_saved_by_notepad(secure_broker, protocol):
    secure_broker.get_password_file("front").write_bytes("sésame\r\n".encode("utf-8-sig"))
    with open_connection(secure_broker.build_settings("front", protocol)) as connection:
        wait_until(connection.client.is_connected)


def test_reads_the_password_from_a_systemd_credential(secure_broker, tmp_path, monkeypatch):
    (tmp_path / "mqtt-password").write_text("sésame")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    with open_connection(replace(secure_broker.build_settings("front"), password_file=None)) as connection:
        wait_until(connection.client.is_connected)


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_rejected_login_is_logged(secure_broker, protocol, caplog):
    secure_broker.get_password_file("front").write_text("barley")
    with open_connection(secure_broker.build_settings("front", protocol)):
        wait_until(lambda: "refused the login" in caplog.text)


def test_an_untrusted_certificate_is_logged(secure_broker, caplog):
    with open_connection(replace(secure_broker.build_settings("front"), ca_file=None)):
        wait_until(lambda: "is not trusted" in caplog.text)


def test_a_certificate_for_another_host_is_not_trusted(secure_broker, caplog):
    with open_connection(
        replace(secure_broker.build_settings("front"), url=f"mqtts://localhost:{secure_broker.port}")
    ):
        wait_until(lambda: "is not trusted (Hostname mismatch" in caplog.text)


def test_plain_mqtt_to_a_tls_port_is_diagnosed(secure_broker, caplog):
    with open_connection(BrokerSettings(f"mqtt://127.0.0.1:{secure_broker.port}")):
        wait_until(lambda: "may need mqtts://" in caplog.text)


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_duplicate_client_id_is_logged_once_by_each_client(tmp_path, protocol, caplog):
    with Mosquitto(tmp_path) as broker:
        settings = broker.build_settings(protocol=protocol)
        with open_connection(settings) as first, open_connection(settings) as second:
            wait_until(
                lambda: all(
                    "also called 'test'" in (connection.error_message or "") for connection in (first, second)
                )
            )
            for _ in range(2):
                wait_until(lambda: not first.client.is_connected())
                wait_until(first.client.is_connected)
            assert "give each door its own name" in first.error_message
    assert caplog.text.count("also called") == 2


def test_a_broker_restart_is_not_diagnosed_as_a_duplicate_client_id(tmp_path, caplog):
    with Mosquitto(tmp_path) as broker, open_connection(broker.build_settings()) as connection:
        for _ in range(3):
            wait_until(connection.client.is_connected)
            broker.kill()
            wait_until(lambda: "cannot reach" in (connection.error_message or ""))
            broker.start()
    assert "also called" not in caplog.text


def test_survives_an_exception_in_a_callback(tmp_path):
    with Mosquitto(tmp_path) as broker, MqttObserver(broker.build_settings()) as observer:
        observer.client.message_callback_add("bad", lambda *_: 1 / 0)
        observer.publish("bad", "1")
        observer.publish("good", "2")
        assert wait_until(lambda: observer.get_payloads("good")) == ["2"]


@pytest.mark.parametrize(
    "url",
    ["localhost", "http://host:80", "mqtt://", "mqtt://host:port", "mqtt://a..b", "mqtt://me:secret@host"],
)
def test_an_invalid_url_is_rejected_without_showing_a_password(url):
    with pytest.raises(VoxlatchError, match="URL") as error:
        Connection(BrokerSettings(url), "test")
    assert "secret" not in str(error.value)


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_oversized_messages_take_bounded_memory_and_block_no_later_one(tmp_path, protocol):
    with Mosquitto(tmp_path) as broker, MqttObserver(broker.build_settings(), "none") as sender:
        sender.publish("large", bytes(20_000_000), retain=True)
        properties = Properties(PacketTypes.PUBLISH)
        properties.UserProperty = [("key", "x" * 60_000)] * 20
        sender.client.publish("properties", b"1", 1, True, properties).wait_for_publish(10)
        with MqttObserver(broker.build_settings(protocol=protocol)) as receiver:
            for _ in range(30):  # more than the broker's window of unacknowledged messages
                sender.publish("large", bytes(3 * MAX_PACKET_BYTES))
            sender.publish("small", "1")
            wait_until(lambda: receiver.get_payloads("small"))
    assert max(len(message.payload) for message in receiver.messages) <= 2 * MAX_PACKET_BYTES
