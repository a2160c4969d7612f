"""The adaptive model: it commits as soon as it is sure, with a bound on missed instabilities.

A window goes through features, network and stopping, which forecast joins. training makes the arrays, from views
and objective.
"""
