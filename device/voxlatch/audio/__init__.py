"""Audio input and output: files, sound cards, preprocessing and the prompts that the door plays."""
