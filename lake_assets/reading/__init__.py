"""Files as senders save them, read as typed blocks of rows."""
