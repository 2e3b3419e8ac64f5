"""Punctuation and rescoring on LibriSpeech, with PocketSphinx as the recognizer."""
