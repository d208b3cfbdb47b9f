"""The subjects' arrays: a reader for each way of holding them, and what their cells mean."""
