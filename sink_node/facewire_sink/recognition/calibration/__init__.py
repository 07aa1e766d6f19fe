"""Chooses the score thresholds that achieve the site's stranger rate (false-positive identification rate)."""
