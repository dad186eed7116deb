"""Runs any task on Ray: cluster setup, the training loop and inference on a pool of actors."""
