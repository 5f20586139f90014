"""From an image to poses, with NumPy alone."""
