"""Switchboard: sentences, disfluencies and dialog acts in telephone calls."""
