"""From labelled runs to the windows that a model learns from."""
