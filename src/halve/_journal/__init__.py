"""The checkpoint: one append-only file, with a strict JSON object on each line."""
