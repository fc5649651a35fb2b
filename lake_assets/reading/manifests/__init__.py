"""The control files that come with deliveries."""
