"""GPIO pins, USB keypads and card readers, and the wall clock."""
