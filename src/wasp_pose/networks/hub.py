"""Published weights, from the Hugging Face hub."""

from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from wasp_pose.core.errors import UserError


def hub_file(repository: str, name: str, remedy: str) -> Path:
    """Once the file is cached, nothing outside is contacted. `remedy` ends the error's message."""
    if isinstance(path := try_to_load_from_cache(repository, name), str):
        return Path(path)
    try:
        return Path(hf_hub_download(repository, name))
    except Exception as error:  # the hub's client raises many types
        raise UserError(
            f"The pretrained weights {repository} could not be downloaded from huggingface.co "
            f"({type(error).__name__}). Check the network, or {remedy}."
        ) from None
