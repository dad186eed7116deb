"""Model code that the reader, the writer and the responder share: tokenizers, loading, seq2seq."""
