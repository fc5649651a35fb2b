"""Reading delimited text, for the formats csv, tsv and dms."""
