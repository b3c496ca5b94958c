"""Downloads, and the files of a model: weights, configs and tokenizers."""
