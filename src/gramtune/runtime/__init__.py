"""All that a compact model needs in order to be read from its file and to predict.

These modules import only numpy, the standard library and, by relative imports, each other. The folder therefore works
as a package of its own, under any name.
"""
