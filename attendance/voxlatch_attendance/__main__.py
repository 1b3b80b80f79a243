"""`python -m voxlatch_attendance` is `voxlatch-attendance`."""

from voxlatch_attendance.cli import main

main()
