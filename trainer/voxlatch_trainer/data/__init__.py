"""Speech and noise for training and evaluation: finding, downloading, reading and augmenting it."""
