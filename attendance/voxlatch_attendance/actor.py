"""Who runs a command, as an audit log names them."""

import getpass
import os


def get_command_actor() -> str:
    """Return the user's name. Under sudo it is the caller's, since the console's own user is shared."""
    try:
        return f"{os.environ.get('SUDO_USER') or getpass.getuser()} (command line)"
    except OSError:  # the user id has no name, as in a container
        return "command line"
