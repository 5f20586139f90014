"""The file formats of labels and results, one in each file."""
