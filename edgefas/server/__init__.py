"""Serves the HTTP API and the review console. Nothing else imports a web framework."""
