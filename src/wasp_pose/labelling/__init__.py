"""The labelling loop: which frames to label next, and which labels look wrong."""
