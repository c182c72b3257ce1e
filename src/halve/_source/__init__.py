"""Digests of a function's source, of the user's definitions that it uses, and of the plain values it reads.

Nothing of the user's is run or imported. ``syntax`` and ``scopes`` read one text, ``program`` finds the
texts, ``origins`` tells where a value comes from, ``reader`` walks from the function, and ``record``
compares.
"""
