"""The functions behind the CLI. Each checks its input before it imports Ray or torch."""
