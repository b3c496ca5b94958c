"""EasyMagpie: a Nemotron-H backbone that reads a token a frame, and a causal codec."""
