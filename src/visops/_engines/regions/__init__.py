"""Labelled regions that grow pixel by pixel, first in and first out, as the text detectors group their pixels."""
