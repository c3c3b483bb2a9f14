"""Build the training set from a user's strokes or scans."""
