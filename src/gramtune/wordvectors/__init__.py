"""Word vectors: a pretrained model's table of token vectors and its vocabulary, read with no PyTorch."""
