"""The responder: a seq2seq model that writes a reply from a passage and the last turns."""
