"""How fast this machine trains a run, found by training it for a moment."""

import time
from dataclasses import replace

import numpy as np

from wasp_pose.core.cache import scratch_folder
from wasp_pose.core.settings.data import PrepareSettings
from wasp_pose.core.settings.run import RunSettings
from wasp_pose.data.annotations import Annotations
from wasp_pose.data.originals import one_file
from wasp_pose.data.prepare import prepare
from wasp_pose.data.shards import Prepared
from wasp_pose.pipeline.datasets import sized_for
from wasp_pose.training.job import plan_job
from wasp_pose.training.loop import Trainer
from wasp_pose.training.worker import restoring_torch_state

PICTURES = 4
STEPS = {"cpu": 5, "cuda": 40}  # the first ones are slow, which the median leaves out


def samples_per_second(settings: RunSettings, data: Annotations) -> float:
    images = data.labelled_images("train")[:PICTURES]
    rows = np.flatnonzero(np.isin(data.instances.images, images))
    few = replace(one_file(data, rows), carved=())
    settings = settings.model_copy(update={"init": "random"})  # as fast, and needs no download
    with scratch_folder("pace-") as scratch, restoring_torch_state():
        prepare(few, scratch / "data", sized_for(settings, PrepareSettings()))
        datasets = [Prepared(scratch / "data")]
        trainer = Trainer(plan_job(settings, datasets), datasets)
        device, ends = trainer.worker.device, []
        for batch in trainer.batches.load(range(STEPS[device.type]), device, trainer.worker.cores):
            trainer.step(batch).item()  # which waits for a GPU
            ends.append(time.perf_counter())
    return settings.train.batch_size / float(np.median(np.diff(ends)))
