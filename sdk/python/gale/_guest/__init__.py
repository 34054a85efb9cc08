"""What runs only inside the sandbox.

componentize-py imports the user's code once, at build time, and keeps a snapshot of the
interpreter. Each task starts from that snapshot, in which the only files are those of libraries.
"""
