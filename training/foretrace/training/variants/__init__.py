"""AVATAR: the GAN that generates the variants of a process."""
