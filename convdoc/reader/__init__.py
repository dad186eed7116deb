"""The reader: an extractive model that finds the span of a document that grounds a reply."""
