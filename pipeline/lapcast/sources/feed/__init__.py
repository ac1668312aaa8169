"""Parse F1's live timing messages, streamed or recorded, into a `Race`."""
