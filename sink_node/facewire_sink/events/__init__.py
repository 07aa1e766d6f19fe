"""Reading the event log: the public event and alert models, the feed, and stored features."""
