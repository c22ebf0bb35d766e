"""Parts that a notebook or a script has declared, written out as the text of a policy file.

The text holds their functions and classes, and the present value of every global name that those read. It then goes
wherever a policy file goes, and its hash identifies it. It does not depend on cells' numbers or on comments.
"""
