"""TensorFlow and Keras, imported without their start-up chatter. Import them from here."""

import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # at 2 it calls a missing GPU an error
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # it announces itself at any log level, and gains little
os.environ["KERAS_BACKEND"] = "tensorflow"

import keras
import tensorflow as tf

__all__ = ["keras", "tf"]
