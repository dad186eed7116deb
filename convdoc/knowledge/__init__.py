"""Turns what experts said into pages to publish, by way of statements, facts, topics and gaps."""
