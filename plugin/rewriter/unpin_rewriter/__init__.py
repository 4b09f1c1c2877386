"""Turns the edge that a fix names into changes to Python source.

core/patch runs this in an interpreter of its own. It gets the files' bytes with its request, and
neither reads nor runs anything of the program's.
"""
