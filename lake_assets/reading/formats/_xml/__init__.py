"""The reader of XML."""
