"""A connection to the MQTT broker that reconnects automatically and reports the cause of each failure."""

import logging
import math
import os
import ssl
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from paho.mqtt.client import Client, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from voxlatch.errors import VoxlatchError
from voxlatch.mqtt.client import HardenedClient
from voxlatch.settings import BrokerSettings as BrokerSettings

log = logging.getLogger(__name__)
_paho_log = log.getChild("paho")
_paho_log.addFilter(lambda record: "is not connected" not in str(record.msg))  # at every retry of an outage

PASSWORD_CREDENTIAL = "mqtt-password"
_DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}
_KEEPALIVE_S = 30
_CRASH_RETRY_S = 2
CRASH_FAULT_S = 15  # so that repeated crashes are one fault
_SESSION_EXPIRY_S = 30 * 86_400
_LOGIN_REFUSED_CODES = (134, 135)  # MQTT 5, section 3.2.2.2; paho maps 3.1.1's codes onto these
_EVICTION_COUNT, _EVICTION_WINDOW_S = 3, 15  # this many evictions in the window imply a duplicate client id


class Connection:
    """Wraps `client`, whose `on_message` and `on_publish` are the caller's to set.

    `on_connected` runs on the network thread after every login, which is when to subscribe. With
    `persistent`, the broker queues messages while this client is offline. With `manual_ack`, the caller calls
    `client.ack`.
    """

    def __init__(
        self,
        settings: BrokerSettings,
        client_id: str,
        on_connected: Callable[[], object] = lambda: None,
        *,
        persistent: bool = False,
        manual_ack: bool = False,
    ) -> None:
        self._last_error: str | None = None
        self._client_id = client_id
        self._eviction_times_s = deque([-math.inf] * _EVICTION_COUNT, _EVICTION_COUNT)
        self._on_connected = on_connected
        self._persistent = persistent
        self._host, self._port = _parse_address(settings)
        self._broker_label = f"the broker at {self._host}:{self._port}"
        is_mqtt_5 = settings.protocol == "5"
        self.client = HardenedClient(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if is_mqtt_5 else not persistent,
            protocol=MQTTv5 if is_mqtt_5 else MQTTv311,
            manual_ack=manual_ack,
        )
        # An exception in a callback loses only its message, and not the connection.
        self.client.suppress_exceptions = True
        self.client.enable_logger(_paho_log)
        self.client.reconnect_delay_set(1, 8)
        self.client.on_connect = self._handle_connect
        self.client.on_connect_fail = self._handle_connect_failure
        self.client.on_disconnect = self._handle_disconnect
        self.client.on_crash = self._restart_after_crash
        if settings.tls:
            _require_tls(self.client, settings.ca_file)
        if settings.username is not None:
            self.client.username_pw_set(settings.username, _read_password(settings))
        self._has_connack = False
        self._stopping = threading.Event()
        self._crashed_s = -math.inf

    @property
    def crashed_recently(self) -> bool:
        return time.monotonic() < self._crashed_s + CRASH_FAULT_S

    @property
    def error_message(self) -> str | None:
        """Why the last connection attempt failed or the broker keeps disconnecting; None without an error."""
        if self._has_duplicate_client_id():
            return (
                f"{self._broker_label} keeps disconnecting just after the login, as it does when "
                f"another client is also called {self._client_id!r}; give each door its own name "
                "(is this card a copy?), and run one attendance service for each database"
            )
        return self._last_error

    def start(self) -> None:
        """Connect in the background, and again whenever the connection is lost."""
        self._schedule_connection()
        self.client.loop_start()

    def stop(self) -> None:
        """Disconnect cleanly, which sends no last will."""
        self._stopping.set()
        self.client.disconnect()
        self.client.loop_stop()

    def _schedule_connection(self) -> None:
        """Close any open socket, so that the network thread opens a new one."""
        session_options: dict[str, Any] = {}
        if self.client.protocol == MQTTv5:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.SessionExpiryInterval = _SESSION_EXPIRY_S if self._persistent else 0
            session_options = {"clean_start": not self._persistent, "properties": properties}
        self.client.connect_async(self._host, self._port, _KEEPALIVE_S, **session_options)

    def _restart_after_crash(self, error: Exception) -> bool:
        if not self.crashed_recently:
            log.error("the network thread failed; reconnecting", exc_info=error)
        self._crashed_s, self._has_connack = time.monotonic(), False
        self._last_error = f"the connection to {self._broker_label} failed with {error!r}"
        self._schedule_connection()
        return not self._stopping.wait(_CRASH_RETRY_S)

    def _handle_connect(self, _client: Client, _data: Any, _flags: Any, reason: ReasonCode, _: Any) -> None:
        self._has_connack = True
        if reason.value in _LOGIN_REFUSED_CODES:
            self._report_error(
                f"{self._broker_label} refused the login ({reason}); check the user name and password"
            )
        elif reason.is_failure:
            self._report_error(
                f"{self._broker_label} refused the connection ({reason}); it may need protocol 3.1.1"
            )
        else:
            if not self._has_duplicate_client_id():
                log.info("connected to %s", self._broker_label)
            self._last_error = None
            self._on_connected()

    def _handle_connect_failure(self, _client: Client, _data: Any) -> None:
        self._eviction_times_s.extend([-math.inf] * _EVICTION_COUNT)  # a broker restart is not an eviction
        error = sys.exception()  # paho calls this while it handles the error, and passes nothing
        if verify_message := getattr(error, "verify_message", None):
            self._report_error(
                f"the certificate of {self._broker_label} is not trusted ({verify_message}); "
                "check the CA file, the host name and this machine's clock"
            )
        else:
            self._report_error(f"cannot reach {self._broker_label}: {error}")

    def _handle_disconnect(
        self, _client: Client, _data: Any, _flags: Any, reason: ReasonCode, _: Any
    ) -> None:
        if reason.is_failure and not self._has_connack:
            self._report_error(
                f"{self._broker_label} hung up before the login; it may need mqtts:// or protocol 3.1.1"
            )
        elif not self._stopping.is_set() and self._has_connack and self._last_error is None:
            was_reported = self._has_duplicate_client_id()
            self._eviction_times_s.append(time.monotonic())
            self._last_error = f"lost {self._broker_label}" + (f" ({reason})" if reason.is_failure else "")
            if not was_reported:
                log.warning("%s", self.error_message)
        self._has_connack = False

    def _has_duplicate_client_id(self) -> bool:
        """Infer a duplicate client id from repeated evictions, since most brokers give no reason code."""
        return time.monotonic() < self._eviction_times_s[0] + _EVICTION_WINDOW_S

    def _report_error(self, message: str) -> None:
        if message != self._last_error:
            log.warning("%s", message)
        self._last_error = message


def _parse_address(settings: BrokerSettings) -> tuple[str, int]:
    """Validate the URL in `settings`, and return its host and port."""
    if "@" in settings.url:
        raise VoxlatchError("the broker's URL holds a login; give a user name and a password file instead")
    try:
        url = urlsplit(settings.url.strip())
        host, port = url.hostname or "", url.port or _DEFAULT_PORTS[url.scheme]
        if (
            url.scheme != ("mqtts" if settings.tls else "mqtt")
            or not host.encode("idna")
            or url.path.strip("/")
        ):
            raise ValueError
    except (KeyError, ValueError):
        raise VoxlatchError(
            f"{settings.url!r} is not a broker's URL; write mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS"
        ) from None
    if settings.ca_file and not settings.tls:
        raise VoxlatchError(f"a CA file is given, but {settings.url} is not encrypted; write mqtts://")
    if settings.password_file and settings.username is None:
        raise VoxlatchError("a password file is given without a user name; add the user name")
    return host, port


def _require_tls(client: Client, ca_file: Path | None) -> None:
    try:
        client.tls_set_context(ssl.create_default_context(cafile=ca_file))
    except OSError as error:
        raise VoxlatchError(f"cannot use the CA file {ca_file}: {error.strerror}") from None


def _read_password(settings: BrokerSettings) -> str | None:
    path = settings.password_file
    if path is None and (credentials_directory := os.environ.get("CREDENTIALS_DIRECTORY")):
        path = Path(credentials_directory, PASSWORD_CREDENTIAL)
    try:
        return path.read_text(encoding="utf-8-sig").rstrip("\r\n") if path else None
    except OSError as error:
        raise VoxlatchError(f"cannot read the broker's password from {path}: {error.strerror}") from None
    except UnicodeError:
        raise VoxlatchError(f"{path} is not UTF-8 text; save it as UTF-8") from None
