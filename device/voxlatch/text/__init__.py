"""The text check: which phrase or which digits were said, by DTW against word templates."""
