"""Searching Bondi's family of networks for the best accuracy in a given time."""
