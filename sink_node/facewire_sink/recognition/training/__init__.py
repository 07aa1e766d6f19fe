"""Training SVMs and fitting codecs to a gallery."""
