"""From audio to frames, and from frames and times to the features of each word boundary."""
