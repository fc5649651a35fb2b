"""OpenPGP through the `gpg` program, which streams, and reads what any sender writes."""
