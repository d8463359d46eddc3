"""Scans and cameras spread over a Ray cluster. The only importer of Ray."""
