"""The encoder-decoder GAN that predicts suffixes and remaining time."""
