"""The console's own HTTP server."""

import ssl
import subprocess
from urllib.request import urlopen

import pytest

from tests.harnesses.prerequisites import require_program
from voxlatch.errors import VoxlatchError
from voxlatch_trainer.console.server import start_console
from voxlatch_trainer.console.services import ConsoleOptions


def test_it_serves_tls_with_a_secure_cookie_and_runs_only_once(tmp_path):
    certificate, key = tmp_path / "console.crt", tmp_path / "console.key"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost".split()  # noqa: SIM905
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([require_program("openssl"), *request, *files], check=True, capture_output=True)
    database_location = str(tmp_path / "attendance.db")
    options = ConsoleOptions(tmp_path / "roster", database_location, None, "127.0.0.1:0", certificate, key)
    with start_console(options) as console:
        with urlopen(console.setup_url, context=ssl.create_default_context(cafile=certificate)) as response:
            assert "Secure" in response.headers["Set-Cookie"]
        with pytest.raises(VoxlatchError, match="is running"), start_console(options):
            pass
