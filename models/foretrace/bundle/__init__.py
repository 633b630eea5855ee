"""Model bundles, which are the versioned output of training, and the store that holds them."""
