"""A real Mosquitto on a free loopback port, and a client that records its messages."""

import getpass
import json
import signal
import subprocess
import threading
import uuid

from tests.harnesses.prerequisites import require_program
from tests.harnesses.waiting import find_free_port, is_listening, wait_until
from voxlatch.mqtt.connection import BrokerSettings, Connection


class Mosquitto:
    """A context manager. `users` maps names to passwords, and `acl` is an ACL file's text."""

    def __init__(self, directory, *, tls=False, users=None, acl=None, extra=""):
        self._program = require_program("mosquitto")
        self.directory = directory / "mosquitto"
        self.directory.mkdir(parents=True)
        self.port = find_free_port()
        self.url = f"{'mqtts' if tls else 'mqtt'}://127.0.0.1:{self.port}"
        self.ca_file = self.directory / "certificate.pem" if tls else None
        self._process = None
        lines = [
            f"user {getpass.getuser()}",
            f"listener {self.port} 127.0.0.1",
            "set_tcp_nodelay true",
            extra,
        ]
        lines.append(f"allow_anonymous {'false' if users else 'true'}")
        if tls:
            key = self.directory / "key.pem"
            request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=broker"
            names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", self.ca_file]
            subprocess.run(
                [require_program("openssl"), *request.split(), *names], check=True, capture_output=True
            )
            lines += [f"certfile {self.ca_file}", f"keyfile {key}"]
        if users:
            passwords = self.directory / "passwords"
            passwords.write_text("".join(f"{name}:{password}\n" for name, password in users.items()))
            subprocess.run([require_program("mosquitto_passwd"), "-U", passwords], check=True)
            lines.append(f"password_file {passwords}")
            for name, password in users.items():
                self.get_password_file(name).write_text(password + "\n")
        if acl is not None:
            (self.directory / "acl").write_text(acl)
            lines.append(f"acl_file {self.directory / 'acl'}")
        (self.directory / "mosquitto.conf").write_text("\n".join(lines) + "\n")

    def get_password_file(self, user):
        return self.directory / f"{user}.password"

    def build_settings(self, user=None, protocol="5"):
        return BrokerSettings(self.url, user, user and self.get_password_file(user), self.ca_file, protocol)

    def start(self):
        with (self.directory / "log").open("a") as log:
            self._process = subprocess.Popen(
                [self._program, "-c", self.directory / "mosquitto.conf"], stderr=log
            )
        wait_until(lambda: is_listening(self.port), "Mosquitto to listen")

    def kill(self):
        """Kill the broker as a power cut would, losing its queued and retained messages."""
        self._process.kill()
        self._process.wait()

    def set_acl(self, acl):
        (self.directory / "acl").write_text(acl)
        self._process.send_signal(signal.SIGHUP)

    def restart(self):
        self.kill()
        self.start()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


class MqttObserver:
    """A context manager that collects the messages on `pattern`, and can publish."""

    def __init__(self, settings, pattern="#"):
        self.messages = []
        self._subscribed = threading.Event()
        self._connection = Connection(settings, uuid.uuid4().hex, lambda: self.client.subscribe(pattern, 1))
        self.client = self._connection.client
        self.client.on_message = lambda _client, _data, message: self.messages.append(message)
        self.client.on_subscribe = lambda *_: self._subscribed.set()

    def get_payloads(self, topic):
        return [message.payload.decode() for message in list(self.messages) if message.topic == topic]

    def get_json_payloads(self, topic):
        return [json.loads(text) for text in self.get_payloads(topic) if text]

    def publish(self, topic, payload, retain=False):
        text = payload if isinstance(payload, str | bytes) else json.dumps(payload)
        self.client.publish(topic, text, 1, retain).wait_for_publish(10)

    def __enter__(self):
        self._connection.start()
        wait_until(self._subscribed.is_set, "the subscription")
        return self

    def __exit__(self, *_):
        self._connection.stop()
