"""Reading JSON, for the formats json and jsonl."""
