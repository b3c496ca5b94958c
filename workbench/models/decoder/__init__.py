"""The transformer decoder that every autoregressive model shares. Its input is embeddings."""
