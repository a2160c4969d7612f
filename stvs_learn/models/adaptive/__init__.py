"""The adaptive model: it commits as soon as it is sure, with a bound on missed instabilities.

modes -> network -> stopping is the path of a window. conditions and learning train the network.
"""
