"""From a name, a file or a model's folder to a recipe that fits a pack.

named      the recipes that have a name
files      find and read one, and lay over it what the user states
published  the files that a model's publisher ships
settling   hold it to a pack, and fill in what that decides
"""
