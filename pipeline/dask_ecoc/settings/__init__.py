"""Everything that a user can set. The command line, manifests and the estimator all fill in these objects.

The modules are quick to import, because the command line builds its flags from them.
"""
