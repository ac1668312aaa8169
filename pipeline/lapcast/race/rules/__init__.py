"""Race distance, retirements, classification and points."""
