"""What `mlflow models serve` and `mlflow.pyfunc.load_model` run."""

import io
import threading
from collections.abc import Iterator, Sized
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException

from wasp_pose.core.errors import UserError
from wasp_pose.media.images import as_image
from wasp_pose.prediction.cached_export import open_fastest
from wasp_pose.runtime.model import PoseModel, checked_boxes

MAX_IMAGE_BYTES = 100 * 2**20
MAX_IMAGES, MAX_BOXES = 256, 1000  # in a request; in an image


class ServedModel:
    def __init__(self, model: PoseModel) -> None:
        self.model, self.lock = model, threading.Lock()  # one request already uses every core

    def predict(self, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """A row for each image, with its poses in COCO's results format."""
        if len(model_input) > MAX_IMAGES:
            raise MlflowException.invalid_parameter_value(
                f"Send at most {MAX_IMAGES} images at once."
            )
        with self.lock:
            found = self.model.estimate(self._images(model_input))
            return pd.DataFrame({"poses": [poses.as_coco() for _, poses in found]})

    def _images(self, rows: pd.DataFrame) -> Iterator[tuple[None, np.ndarray, np.ndarray | None]]:
        for number, row in enumerate(rows.to_dict("records"), start=1):
            image, boxes = row["image"], row.get("boxes")
            boxes = None if pd.api.types.is_scalar(boxes) and pd.isna(boxes) else boxes
            try:
                if not isinstance(image, bytes | bytearray) or len(image) > MAX_IMAGE_BYTES:
                    raise UserError(f"The image must be a file of up to {MAX_IMAGE_BYTES >> 20} MB")
                if isinstance(boxes, Sized) and len(boxes) > MAX_BOXES:
                    raise UserError(f"The image has over {MAX_BOXES:,} boxes")
                picture = as_image(io.BytesIO(image))
                yield None, picture, None if boxes is None else checked_boxes(boxes)
            except UserError as error:
                raise MlflowException.invalid_parameter_value(f"Row {number}: {error}") from None


def _load_pyfunc(folder: str) -> ServedModel:
    return ServedModel(open_fastest(Path(folder)))
