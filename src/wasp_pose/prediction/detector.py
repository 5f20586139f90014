"""Finding subjects, with an object detector from the Hugging Face hub or a folder."""

import os
from typing import Any

import numpy as np
import torch
from huggingface_hub import try_to_load_from_cache
from PIL import Image
from torchvision.ops import nms

from wasp_pose.core.errors import UserError
from wasp_pose.networks.hardware import autocast, best_device, compute_dtype
from wasp_pose.prediction.inputs import MIN_BOX_SCORE, UnknownSubject

DEFAULT_DETECTOR = "PekingU/rtdetr_v2_r18vd"  # Apache-2.0
# COCO's people and animals. Its "mouse" is a computer mouse.
DEFAULT_CLASSES = (
    "person", "bird", "cat", "dog", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe",
)  # fmt: skip
MAX_OVERLAP = 0.7  # two boxes with a higher IoU are of one subject
LONGEST_SIDE = 1333  # no detector looks at more, and their own resizing is slow
REMEDY = "Name another with --detector, or give the boxes yourself with --boxes."


class Detector:
    def __init__(self, name: str | None, label: str) -> None:
        if name is None and label.lower() not in DEFAULT_CLASSES:
            raise UnknownSubject(f"The default detector cannot find a '{label}'. {REMEDY}")
        name = name or DEFAULT_DETECTOR
        try:
            import transformers
        except ImportError:
            raise UserError(
                "Finding the subjects needs the `detect` extra: pip install '.[detect]'. With it, "
                "--detector chooses the detector. Without it, give the boxes with --boxes."
            ) from None
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            self.network: Any = transformers.AutoModelForObjectDetection.from_pretrained(
                _source(name, "model.safetensors"), use_safetensors=True, trust_remote_code=False
            )
            self.processor = transformers.AutoImageProcessor.from_pretrained(
                _source(name, "preprocessor_config.json"), trust_remote_code=False
            )
        except Exception as error:  # the hub's client raises many types
            cause = type(error).__name__
            raise UserError(f"The detector {name} cannot be loaded ({cause}). {REMEDY}") from None
        classes = {text.lower(): number for number, text in self.network.config.id2label.items()}
        if label.lower() not in classes:
            raise UserError(f"The detector {name} has no class '{label}'. {REMEDY}")
        self.label, self.device = classes[label.lower()], best_device()
        self.is_slow = self.device.type == "cpu"  # so that in video it skips calm frames
        self.network.eval().to(self.device, memory_format=torch.channels_last)
        if hasattr(self.network.base_model, "backbone"):
            _mix_precision(self.network.base_model.backbone, self.device)

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """(N, 5) left, top, width, height and score, the best first."""
        (height, width), small = image.shape[:2], Image.fromarray(image)
        small.thumbnail((LONGEST_SIDE, LONGEST_SIDE), Image.Resampling.BILINEAR)
        inputs = self.processor(images=small, return_tensors="pt").to(self.device)
        with torch.inference_mode():
            output = self.network(**inputs)
        (found,) = self.processor.post_process_object_detection(
            output, threshold=MIN_BOX_SCORE, target_sizes=[(height, width)]
        )
        own = found["labels"] == self.label
        corners, scores = found["boxes"][own].cpu(), found["scores"][own].cpu()
        kept = nms(corners, scores, MAX_OVERLAP)
        low, high = np.hsplit(corners[kept].numpy().clip(0, [width, height] * 2), 2)
        return np.column_stack([low, high - low, scores[kept].numpy()])


def _source(name: str, file: str) -> str:
    """The cache's folder if `file` is there, since a load by name always waits for the hub."""
    cached = None if os.path.isdir(name) else try_to_load_from_cache(name, file)
    return os.path.dirname(cached) if isinstance(cached, str) else name


def _mix_precision(backbone: Any, device: torch.device) -> None:
    """The backbone is most of the work. The rest stays in fp32, or boxes would move in steps."""

    def restored(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(restored, value))
        return value.float() if torch.is_tensor(value) and value.is_floating_point() else value

    backbone.forward = autocast(device, compute_dtype(device))(backbone.forward)
    backbone.register_forward_hook(lambda module, inputs, output: restored(output))
