"""The stages, as plain functions of frozen settings."""
