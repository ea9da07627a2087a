"""Ranking a shortlist: class profiles, their index, experts and the blend."""
