"""From datasets to a trained, tested and saved model."""
