"""The reader of Avro."""
