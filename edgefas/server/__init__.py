"""The HTTP API and the review console. The only importer of a web framework."""
