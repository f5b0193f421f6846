"""Maths that two or more operator families share."""
