"""The console's services on a copy of a frozen roster, and signed-in test clients."""

import re
import shutil
from contextlib import contextmanager

from tests.harnesses.demo_voices import FORMATS
from voxlatch_attendance.store.database import Database
from voxlatch_trainer.admin.console_store import create_store
from voxlatch_trainer.console.services import ConsoleOptions, Services
from voxlatch_trainer.console.store import accounts

PASSWORD = "four unrelated words"


@contextmanager
def open_services(directory):
    create_store(roster := shutil.copytree(FORMATS / "roster-2", directory / "roster"))
    with Database(location := str(directory / "attendance.db"), create=True) as database:
        yield Services(ConsoleOptions(roster, location), database, directory)


def submit_form(client, url, /, **fields):
    token = re.search(r'name="token" value="(.+?)"', client.get("/account", follow_redirects=True).text)[1]
    return client.post(url, data=fields | {"token": token})


def create_client(app, services, name, role):
    client, token = app.test_client(), accounts.invite_account(services.options.roster_directory, name, role)
    assert submit_form(client, f"/welcome/{token}", password=PASSWORD, repeat=PASSWORD).status_code == 303
    assert client.get(f"/welcome/{token}").status_code == 404
    return client
