"""Runs the console: its HTTP server, and the threads that push, store events and send alerts."""

import asyncio
import ipaddress
import logging
import socket
import ssl
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast
from urllib.parse import urlsplit

import uvicorn
from a2wsgi import WSGIMiddleware
from filelock import FileLock, Timeout
from flask import Flask

from voxlatch.errors import VoxlatchError
from voxlatch_attendance.ingest.subscriber import Subscriber
from voxlatch_attendance.store.database import Database
from voxlatch_attendance.store.roster_versions import RosterVersion
from voxlatch_attendance.web.server import bind_address
from voxlatch_trainer.admin.console_store import create_store
from voxlatch_trainer.console.app import create_app
from voxlatch_trainer.console.security import is_loopback
from voxlatch_trainer.console.services import ConsoleOptions, Services
from voxlatch_trainer.console.store.accounts import create_setup_token
from voxlatch_trainer.console.store.enrollments import delete_expired_enrollments

log = logging.getLogger(__name__)

_LOCK_FILE = ".console.lock"
_THREAD_COUNT = 32
_MAX_CONNECTIONS = 256
_BODY_TIMEOUT_S = 20  # between two parts of a request's body
_STOP_TIMEOUT_S = 5
_ALERT_INTERVAL_S = 2
_CLEANUP_INTERVAL_S = 600


@dataclass(frozen=True)
class RunningConsole:
    url: str
    setup_url: str | None
    services: Services
    threads: list[threading.Thread]  # the console has failed if one of them ends


@contextmanager
def start_console(options: ConsoleOptions, *, new_administrator: bool = False) -> Iterator[RunningConsole]:
    """Serve the console until the block ends. `new_administrator` forces a set-up link."""
    options = _check_options(options)
    directory, stop_event, threads = options.roster_directory, threading.Event(), []
    with ExitStack() as stack:

        def start_thread(target: Callable[..., object], *arguments: object) -> None:
            threads.append(thread := threading.Thread(target=target, args=arguments, daemon=True))
            thread.start()
            stack.callback(thread.join, _STOP_TIMEOUT_S)
            stack.callback(stop_event.set)

        listener = stack.enter_context(bind_address(options.listen, has_password=True))
        database = stack.enter_context(Database(options.database_location, create=True))
        create_store(directory)
        try:
            stack.enter_context(FileLock(directory / _LOCK_FILE, blocking=False))
        except Timeout:
            raise VoxlatchError(
                f"another `voxlatch serve` is running on {directory}; stop it first"
            ) from None
        archive_directory = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        services = Services(options, database, archive_directory)
        subscriber = options.broker and Subscriber(database, options.broker, lambda: _get_version(services))
        app = create_app(services, lambda: subscriber.error_message if subscriber else None)
        services.synchronizer.start()
        stack.callback(services.synchronizer.stop)
        if subscriber:
            start_thread(subscriber.run, stop_event.is_set)
        start_thread(_repeat_task, services.alerts.send_due_alerts, _ALERT_INTERVAL_S, stop_event)
        start_thread(
            _repeat_task, lambda: delete_expired_enrollments(directory), _CLEANUP_INTERVAL_S, stop_event
        )
        url, server = _build_url(options, listener), _create_server(app, options)
        start_thread(server.run, [listener])
        stack.callback(setattr, server, "should_exit", True)
        token = create_setup_token(directory, force=new_administrator)
        yield RunningConsole(url, token and f"{url}welcome/{token}", services, threads)


def _check_options(options: ConsoleOptions) -> ConsoleOptions:
    """Return `options` with absolute paths and a normalized URL, or raise before anything is created."""
    if bool(options.tls_certificate) != bool(options.tls_key):
        raise VoxlatchError("give both --tls-cert and --tls-key, or neither")
    if options.tls_certificate:
        try:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(options.tls_certificate, options.tls_key, password="")
        except OSError as error:
            raise VoxlatchError(
                f"cannot use {options.tls_certificate} and {options.tls_key} for TLS ({error.strerror}); "
                "give a PEM certificate and its unencrypted key"
            ) from None
    if public_url := options.public_url:
        try:
            parts = urlsplit(public_url)
            is_valid = parts.scheme == "https" and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid or public_url.rstrip("/") != f"https://{parts.netloc}":
            raise VoxlatchError(f"--public-url is like https://doors.example.org:8480, not {public_url!r}")
        public_url = f"https://{parts.netloc}/"
    ssh_config = options.ssh_config.absolute() if options.ssh_config else None
    return replace(
        options,
        roster_directory=options.roster_directory.absolute(),
        public_url=public_url,
        ssh_config=ssh_config,
    )


def _build_url(options: ConsoleOptions, listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if not (options.tls_certificate or is_loopback(host)):
        log.warning("other machines are refused without HTTPS; give --tls-cert and --tls-key")
    if ipaddress.ip_address(host).is_unspecified:
        host = socket.gethostname() if options.tls_certificate else "localhost"
    scheme, host = "https" if options.tls_certificate else "http", f"[{host}]" if ":" in host else host
    return options.public_url or f"{scheme}://{host}:{port}/"


def _get_version(services: Services) -> RosterVersion | None:
    with suppress(VoxlatchError):  # the pages report a damaged roster
        return services.roster.get_version()
    return None


def _repeat_task(task: Callable[[], None], interval_s: float, stop_event: threading.Event) -> None:
    last_message = None
    while not stop_event.is_set():
        try:
            task()
            last_message = None
        except Exception as error:  # the next run may succeed
            if str(error) != last_message:
                log.warning("%s", error, exc_info=not isinstance(error, VoxlatchError | OSError))
            last_message = str(error)
        stop_event.wait(interval_s)


def _create_server(app: Flask, options: ConsoleOptions) -> uvicorn.Server:
    middleware = WSGIMiddleware(cast(Any, app), workers=_THREAD_COUNT)

    async def handle_request(scope: Any, receive: Any, send: Any) -> None:
        async def receive_with_timeout() -> Any:
            try:
                return await asyncio.wait_for(receive(), _BODY_TIMEOUT_S)
            except TimeoutError:  # a stalled upload would otherwise hold a thread forever
                return {"type": "http.disconnect"}

        await middleware(scope, receive_with_timeout, send)

    config = uvicorn.Config(
        handle_request,
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="warning",
        access_log=False,  # a path may hold a one-time token
        server_header=False,
        forwarded_allow_ips=["127.0.0.1", "::1"],
        limit_concurrency=_MAX_CONNECTIONS,
        timeout_graceful_shutdown=_STOP_TIMEOUT_S,
        ssl_certfile=options.tls_certificate,
        ssl_keyfile=options.tls_key,
    )
    return uvicorn.Server(config)
