"""`voxlatch import`."""

import pytest

from tests.harnesses.roster import RosterHarness
from voxlatch.errors import VoxlatchError
from voxlatch.roster.credentials import find_holder


@pytest.fixture
def harness(tmp_path):
    return RosterHarness.create_with_people(tmp_path / "roster", "Ada")


def import_text(harness, text, *options):
    (path := harness.directory.with_name("staff.csv")).write_text(text)
    return harness("import", path, *options)


def test_a_dry_run_and_a_second_import_change_nothing(harness):
    text, files = "Name;Valid until;card\nBo;2090-12-31;0004567890\n", harness.files
    assert "add Bo" in import_text(harness, text, "--dry-run")
    assert harness.files == files
    import_text(harness, text)
    assert find_holder(harness.snapshot.manifest.people, "card", "0004567890") == "Bo"
    files = harness.files
    assert "Nothing changed" in import_text(harness, text)
    assert harness.files == files


def test_no_leaver_and_no_revoked_card_is_brought_back(harness):
    import_text(harness, text := "name,card\nAda,\nBo,4567890\nCy,\n")
    harness("forget", "Ada")
    harness("access", "Bo", "--no-card")
    harness("access", "Cy", "--disable")
    files = harness.files
    assert "3 skipped" in import_text(harness, text)
    assert harness.files == files


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,card\nBo,\nCy,4.7E+09\n", "row 3: a spreadsheet"),
        ("name\nBo\n---\n", "row 3: the name '---'"),
        ("name,group\nBo,\nCy,ofice\n", "row 3: there is no group"),
        ("name,valid_until\nBo,01/02/2090\n", "row 2: valid_until"),
        ("name,expires\nBo,2090-01-01\n", "'expires' is unknown"),
        pytest.param("name\n" + "Bo\n" * 10_001, "more than 10,000 rows", id="too many rows"),
    ],
)
def test_an_invalid_list_changes_nothing(harness, text, message):
    files = harness.files
    with pytest.raises(VoxlatchError, match=message):
        import_text(harness, text)
    assert harness.files == files
