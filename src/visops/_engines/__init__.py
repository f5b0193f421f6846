"""Maths that two or more operator families share, by subject, with separate files for each back end."""
