"""Rules: matching sightings and alerts, and delivering the matches."""
