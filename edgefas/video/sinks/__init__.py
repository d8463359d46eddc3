"""Delivers a stream's events and frames to files, brokers, webhooks and metrics."""
