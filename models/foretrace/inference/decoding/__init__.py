"""Suffix decoding: beam search, systematic sampling and minimum Bayes risk decoding."""
