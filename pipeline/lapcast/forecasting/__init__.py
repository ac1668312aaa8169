"""From the feature rows to position probabilities, expected points and their contributions."""
