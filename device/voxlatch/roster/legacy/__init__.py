"""Readers for the files of releases 0.1.0 and 0.2.0. They modify nothing that is stored."""
