"""The enrolled people: their names, attributes and faces, and the parsing of photo directories and rosters."""
