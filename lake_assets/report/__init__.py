"""A page about feeds, fit to send to a partner."""
