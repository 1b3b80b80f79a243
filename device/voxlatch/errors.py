"""The only exception type that is shown to users."""


class VoxlatchError(Exception):
    """An error that a user can fix. The message is one line: what is wrong, where, and what to do next.

    The message is "`location`: `problem`; `command_hint`". A form in the console shows `problem` alone, so
    advice that names a command or an option belongs in `command_hint`.
    """

    def __init__(self, problem: str, *, location: str = "", command_hint: str = "") -> None:
        super().__init__(f"{location and f'{location}: '}{problem}{command_hint and f'; {command_hint}'}")
        self.problem, self.location, self.command_hint = problem, location, command_hint
