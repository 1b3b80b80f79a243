"""Assigning and revoking PINs and cards."""

import json
import re
import shutil
from collections import Counter

import pytest

from tests.harnesses.roster import RosterHarness
from tests.harnesses.speech import write_demo_speech
from tests.harnesses.trainer import run_voxlatch
from voxlatch import Roster
from voxlatch.errors import VoxlatchError
from voxlatch.roster.credentials import find_holder
from voxlatch.roster.manifest import Person, Secret
from voxlatch_trainer.admin.credentials import assign_card, assign_pin
from voxlatch_trainer.admin.transaction import read_roster

CARD = "0004567890"


@pytest.fixture
def harness(tmp_path):
    return RosterHarness.create_with_people(tmp_path / "roster", "Ada", "Bo")


def extract_pin(output):
    return re.search(r"PIN (\d+)", output)[1]


def get_holder(harness, kind, code):
    return find_holder(harness.snapshot.manifest.people, kind, code)


def create_transaction(harness, kind, holder_counts):
    """Return a transaction with Ada, and with `holder_counts[keyspace_size]` holders of a `kind` of code."""
    holders = [
        Person(str(index), None, 0, **{kind: Secret(1, bytes(16), bytes(16), keyspace_size)})
        for index, keyspace_size in enumerate(Counter(holder_counts).elements())
    ]
    transaction = read_roster(harness.directory)
    transaction.set_people([Person("Ada", None, 0), *holders])
    return transaction


def test_credentials_identify_their_holder_are_not_stored_in_clear_and_can_be_revoked(harness):
    result = run_voxlatch(
        "access", "Ada", "--pin", "--card", "--roster", harness.directory, input=f"{CARD}\r\n"
    )
    pin = extract_pin(result.stdout)
    valid_codes = [("pin", pin), ("card", CARD), ("card", CARD[3:])]
    invalid_codes = [("card", pin), ("pin", CARD), ("pin", f"0{pin}")]
    assert [get_holder(harness, *code) for code in valid_codes + invalid_codes] == ["Ada"] * 3 + [None] * 3
    assert not re.search(rf"\b{pin}\b|{CARD[3:]}", b"".join(harness.files.values()).decode())
    assert CARD[3:] not in result.stdout + result.stderr
    with pytest.raises(VoxlatchError, match="Ada has this card"):
        harness("access", "Bo", "--card", input=CARD)
    harness("access", "Ada", "--no-card")
    assert (get_holder(harness, "card", CARD), get_holder(harness, "pin", pin)) == (None, "Ada")


def test_pins_survive_reenrollment_rebuild_and_rename_and_need_no_speaker_model(short_roster, tmp_path):
    harness = RosterHarness(shutil.copytree(short_roster, tmp_path / "roster"))
    pins = {
        "Ada": extract_pin(harness("access", "Ada", "--pin")),
        "Di": extract_pin(harness("access", "Cy", "--new", "--pin")),
    }
    harness("enroll", "Ada", write_demo_speech(tmp_path / "ada.wav", "awb", start_s=8), "--replace")
    harness("rebuild")
    harness("rename", "Cy", "Di")
    assert {name: get_holder(harness, "pin", pin) for name, pin in pins.items()} == {"Ada": "Ada", "Di": "Di"}
    assert Roster.open(harness.directory).names == ["Ada", "Bo"]
    rows = map(json.loads, harness("list", "--json").splitlines())
    assert {row["name"] for row in rows if row["pin"] and "any door" in row["rules"]} == set(pins)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["Cy", "--pin"], "nobody called"),
        (["Cy", "--new"], "--pin or --card"),
        (["Ada", "--new", "--pin"], "already"),
        (["Ada", "--pin", "--hours", "never ever"], "never ever"),
        (["Ada", "--pin", "--card"], "a card's number"),
    ],
)
def test_an_invalid_command_reports_its_cause_and_changes_no_file(harness, arguments, expected_message):
    before = harness.files
    with pytest.raises(VoxlatchError, match=expected_message):
        harness("access", *arguments, input="")
    assert harness.files == before


@pytest.mark.parametrize(
    ("holder_counts", "length"),
    [
        ({10**6: 9}, 6),
        ({10**6: 10}, 7),
        ({10**6: 10, 10**7: 100, 10**8: 999}, 8),
        ({10**6: 10, 10**7: 100, 10**8: 1000, 10**9: 3889}, 9),
    ],
)
def test_pins_lengthen_to_keep_the_guess_probability_at_one_in_100_000(harness, holder_counts, length):
    transaction = create_transaction(harness, "pin", holder_counts)
    pin = assign_pin(transaction, "Ada")
    assert (len(pin), find_holder(transaction.manifest.people, "pin", pin)) == (length, "Ada")
    assert len({person.pin.salt for person in transaction.manifest.people}) == 1


@pytest.mark.parametrize(
    ("holder_counts", "number"), [({}, "0000001234"), ({}, "0"), ({2**20: 104}, "1234567")]
)
def test_a_guessable_card_number_is_rejected(harness, holder_counts, number):
    with pytest.raises(VoxlatchError, match="guessed"):
        assign_card(create_transaction(harness, "card", holder_counts), "Ada", number)


@pytest.mark.parametrize(
    "text",
    [
        "04:a3:86:f1\r\n",
        "%04A386F1?",
        ")$Q#*^F!",  # a French reader on a US computer
        "à'Q\"_-F&",  # a US reader on a French computer
        "04A386F1" * 9,  # a reader that repeats without Enter
    ],
)
def test_a_card_is_enrolled_under_the_number_that_the_door_reads(harness, text):
    transaction = create_transaction(harness, "card", {})
    assign_card(transaction, "Ada", text)
    assert find_holder(transaction.manifest.people, "card", "04A386F1") == "Ada"
