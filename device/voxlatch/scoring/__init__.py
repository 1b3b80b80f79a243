"""From model scores to a decision: score normalization, calibration and the threshold."""
