"""Who is on site, and attendance, computed from the event log and the cameras' directions."""
