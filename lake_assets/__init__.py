"""Lake Assets: files in, checked and masked tables out, exactly once."""
