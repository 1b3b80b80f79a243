"""The manual's commands, programs and settings work as they are shown."""

import ast
import re
import shlex
import shutil
import tomllib

import pytest

import voxlatch
from tests.docs.commands import (
    NOT_RUN,
    PAGES_RUN_ELSEWHERE,
    TYPER_APPS,
    check_arguments,
    find_subcommand,
    is_runnable,
)
from tests.docs.pages import PAGES, ROOT, read_blocks, read_inline_code
from tests.docs.site import SiteHarness, write_example_files
from voxlatch.roster.rules import parse_rules
from voxlatch.settings import read_settings

# The second page continues in the directory that the first creates.
TUTORIAL_PAGES = ("docs/getting-started.md", "docs/reference/python-api.md")
MINIMAL_SETTINGS = 'name = "front"\nroster = "roster"\nstate = "state"\n'


def list_commands(page):
    if page in PAGES_RUN_ELSEWHERE:
        return []
    return [command for block in read_blocks(page) if block.language == "sh" for command in block.commands]


def list_blocks(language):
    return [block for page in PAGES for block in read_blocks(page) if block.language == language]


def assert_output_matches(output, expected_output):
    """Compare the texts without their numbers, which vary by platform. `...` matches any text."""
    masked_output, masked_expected = (
        re.sub(r"-?\d+(\.\d+)?", "0", text) for text in (output, expected_output)
    )
    pattern = ".*".join(map(re.escape, masked_expected.split("...")))
    assert re.fullmatch(pattern, masked_output), f"expected:\n{expected_output}got:\n{output}"


def run_page(site, page):
    for block in read_blocks(page):
        output = ""
        if block.language == "sh":
            output = "".join(site.run_command(command) for command in block.commands if is_runnable(command))
        elif block.language == "python":
            output = site.run_python(block.code)
        elif block.language == "csv":
            (site.working_directory / "staff.csv").write_text(block.code)
        elif block.code.startswith("# door.toml\n"):
            (site.working_directory / "door.toml").write_text(block.code)
        if block.expected_output:
            assert_output_matches(output, block.expected_output)


@pytest.fixture
def site(tmp_path, build_once, short_roster):
    """A site whose roster has Ada and Bo, and has been pushed to the door `front`."""

    def build_site(directory):
        (directory / "checkout").mkdir()
        write_example_files(directory / "checkout", short_roster)

    template = build_once("manual-site", build_site)
    for name in ("checkout", "door/roster"):
        shutil.copytree(template / name, tmp_path / name)
    with SiteHarness(tmp_path, tmp_path / "checkout") as site:
        site.link_checkout()
        yield site


def test_the_tutorial_and_the_api_example_print_what_they_show(tmp_path):
    (tmp_path / "checkout").mkdir()
    with SiteHarness(tmp_path, tmp_path / "checkout") as site:
        site.link_checkout()
        for page in TUTORIAL_PAGES:
            run_page(site, page)


@pytest.mark.parametrize(
    "page",
    [
        page
        for page in PAGES
        if page not in TUTORIAL_PAGES
        and (
            any(map(is_runnable, list_commands(page)))
            or any(block.language == "python" for block in read_blocks(page))
        )
    ],
)
def test_the_commands_of_a_page_succeed_in_order(site, page):
    run_page(site, page)


@pytest.mark.parametrize(
    "command",
    sorted({command for page in PAGES for command in list_commands(page) if not is_runnable(command)}),
)
def test_a_command_that_cannot_run_here_has_valid_arguments(command):
    check_arguments(command)


@pytest.mark.parametrize("command", ["curl example.invalid", "sudo reboot"])
def test_an_unclassified_command_is_an_error(tmp_path, command):
    assert is_runnable(command)
    with pytest.raises(AssertionError, match="cannot run"):
        SiteHarness(tmp_path, tmp_path).run_command(command)


def test_every_exemption_is_in_use_and_names_an_existing_test():
    commands = [command for page in PAGES for command in list_commands(page)]
    assert [pattern for pattern in NOT_RUN if not any(re.match(pattern, line) for line in commands)] == []
    for test_id in filter(None, [*NOT_RUN.values(), *PAGES_RUN_ELSEWHERE.values()]):
        path, name_prefix = test_id.split("::")
        assert f"\ndef {name_prefix}" in (ROOT / "tests" / path).read_text(), test_id


def test_every_code_block_has_a_language_that_these_tests_know():
    languages = {block.language for page in PAGES for block in read_blocks(page)}
    assert languages <= {"csv", "sh", "python", "toml", "json", "text"}


@pytest.mark.parametrize("page", PAGES)
def test_commands_within_the_text_have_existing_names_and_options(page):
    for code in read_inline_code(page):
        program, _, rest = code.partition(" ")
        if program in TYPER_APPS:
            command, arguments = find_subcommand(program, shlex.split(rest))
            options = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
            assert {word for word in arguments if word.startswith("--")} <= {"--help", *options}, code
        elif program in ("voxlatchd", "pip", "make") and rest:
            check_arguments(code)


def test_python_examples_import_only_public_names():
    for block in list_blocks("python"):
        for node in ast.walk(ast.parse(block.code)):
            if isinstance(node, ast.Import):
                assert not any(alias.name.startswith("voxlatch") for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module.startswith("voxlatch"):
                assert node.module == "voxlatch"
                assert {alias.name for alias in node.names} <= set(voxlatch.__all__)


def test_toml_examples_are_valid_settings_or_rules(tmp_path):
    for block in list_blocks("toml"):
        tables, path = tomllib.loads(block.code), tmp_path / "example.toml"
        if "people" in tables:
            parse_rules(block.code, path, tables["people"])
        else:
            path.write_text(block.code if "name" in tables else MINIMAL_SETTINGS + block.code)
            read_settings(path)
