"""Turning unlabelled pictures and video into training data, with a slow model as the teacher."""
