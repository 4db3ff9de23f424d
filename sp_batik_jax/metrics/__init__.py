"""Scoring samples against real images."""
