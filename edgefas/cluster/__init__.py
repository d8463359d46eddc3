"""Spreads scans and cameras over a Ray cluster. Nothing else imports Ray."""
