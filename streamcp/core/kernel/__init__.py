"""The work done for each event, compiled. Each module owns one idea and the fields that hold it.

Scores are turned into *values* first, so that every kind of target reads the same: the window
holds *samples*, and a sample above the *bound* is an *error*. Nothing here allocates; `Tables`
makes room before each call.
"""
