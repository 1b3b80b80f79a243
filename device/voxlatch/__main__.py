"""Runs `voxlatchd` as `python -m voxlatch`."""

from voxlatch.cli import main

raise SystemExit(main())
