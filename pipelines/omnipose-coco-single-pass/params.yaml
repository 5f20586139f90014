# OmniPose's trunk and waterfall on COCO's whole pictures, with no detector. The paper has no such
# experiment, and this recipe has not been run at full size: see docs/papers.md.
synthetic: {}
data:
  coco: ../../data/coco
prepare: {resolution: 512, whole_pictures: true}

runs:
  coco_whole:
    data: [coco]
    init: imagenet
    model:
      name: omnipose-single-pass-w32
      input_size: [512, 512]
      subject_size: 160  # about the usual person's size in COCO, so pictures keep theirs
      rates: [1, 6, 12, 18]
      sigma: 2
    augment: {scale: 0.35, rotation: 15, light: 0.2, colour: 0.1}
    train:
      epochs: 120  # of one window for each labelled person
      batch_size: 64
      lr: 0.001
      warmup_steps: 500
      decay_share: 0.4
      peak_weight: 10
      validate_every: 10  # on pictures carved from train2017, which also choose the threshold
    registry: {name: omnipose-coco-single-pass}
