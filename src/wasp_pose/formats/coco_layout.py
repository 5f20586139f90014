"""The former name of `layout`."""

from wasp_pose.formats.layout import split_of

__all__ = ["split_of"]
