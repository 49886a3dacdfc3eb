"""Workers that claim, score and record the slots of a budget."""
