"""The document store, and lexical search for documents and passages."""
