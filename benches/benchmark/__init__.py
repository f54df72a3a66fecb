"""Measures tailsift and its peers against a real broker. `benches/run` starts it."""
