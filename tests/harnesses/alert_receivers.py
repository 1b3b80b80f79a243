"""A real webhook and a real SMTP server on loopback ports, which collect the titles of alerts."""

import email
import email.policy
import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from typing import NamedTuple

from aiosmtpd.controller import Controller

from tests.harnesses.http_server import run_http_server
from tests.harnesses.waiting import find_free_port


class AlertReceiver(NamedTuple):
    url: str  # as the console takes it
    titles: list[str]


@contextmanager
def run_webhook():
    titles = []

    class WebhookHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            titles.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["title"])
            self.send_response(200)
            self.end_headers()

    with run_http_server(WebhookHandler) as server:
        yield AlertReceiver(f"json://127.0.0.1:{server.server_port}/secret", titles)


@contextmanager
def run_mail_server():
    titles, port = [], find_free_port()

    class MailHandler:
        async def handle_DATA(self, server, session, envelope):
            titles.append(email.message_from_bytes(envelope.content, policy=email.policy.default)["Subject"])
            return "250 OK"

    controller = Controller(MailHandler(), "127.0.0.1", port)
    controller.start()
    try:
        yield AlertReceiver(f"mailto://127.0.0.1:{port}?from=doors@example.org&to=desk@example.org", titles)
    finally:
        controller.stop()
