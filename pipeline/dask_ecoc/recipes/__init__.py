"""The ways in which a model can be learned, a folder each. Start at `interface`, and then `choose`.

Loading a model imports the parts that live in these folders, so their `__init__` files import nothing.
"""
