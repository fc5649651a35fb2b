"""`make bench`: Lake Assets timed beside its peers, on odd shapes of data, and at scale."""
