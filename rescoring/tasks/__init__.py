"""Each task builds evidence arcs, composes them with a grammar and reads the answer."""
