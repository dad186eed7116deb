"""Domain adaptation: pseudo-labelling, data mixing for self-training, and the discriminator."""
