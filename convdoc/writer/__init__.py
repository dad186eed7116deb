"""The writer: a seq2seq model that turns a conversation into highlights."""
