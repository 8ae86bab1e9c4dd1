"""Language models, from Hugging Face's files or from GGUF."""
