"""The miss rate on free speech of another day, before and after eight days of adaptation.

    python benchmarks/learning.py CORPUS [--like ROSTER] [--pin]

Each speaker makes one attempt a day, with 6 s from chapters other than the last, and is then tested on the
last.
"""

import argparse
import os
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

from voxlatch_trainer.evaluation.adaptation_protocol import evaluate_adaptation
from voxlatch_trainer.evaluation.door_protocol import (
    enroll_temporary_roster,
    iterate_conditions,
    list_enrollment_sources,
    list_session_ids,
)
from voxlatch_trainer.evaluation.metrics import RateEstimate


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--like", type=Path, metavar="ROSTER", help="use this roster's background")
    parser.add_argument("--pin", action="store_true", help="a member who is refused then gets in by a PIN")
    arguments = parser.parse_args()
    directory = arguments.corpus / "door"
    roster = enroll_temporary_roster(list_enrollment_sources(directory), arguments.like)
    for name, attempts in iterate_conditions(directory):
        if name in ("quiet_long", "noisy_long"):
            for day, row in evaluate_adaptation(
                roster, attempts, list_session_ids(directory, name), (0, 8), with_pin=arguments.pin
            ).items():
                print(
                    f"{name} {day}: missed {RateEstimate(**row['missed'])}, "
                    f"let in {RateEstimate(**row['strangers'])}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
