"""Migrating, backing up and pruning the database."""
