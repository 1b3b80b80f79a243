"""`python -m voxlatch_trainer` is `voxlatch`."""

from voxlatch_trainer.cli import main

main()
