"""What runs only inside the sandbox.

componentize-py imports the user's code once, at build time, and keeps a snapshot of the
interpreter. Each task starts from that snapshot, with none of the files that it was built from.
"""
