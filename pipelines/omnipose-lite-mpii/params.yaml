# OmniPose-Lite on MPII: Table 1 of OmniPose.
synthetic: {}
data:
  mpii: ../../data/mpii
prepare: {resolution: 352, context: 2.6}

runs:
  mpii:
    data: [mpii]
    init: random  # ImageNet weights do not fit separable convolutions
    model:
      name: omnipose-lite
      input_size: [256, 256]
      rates: [1, 6, 12, 18]
      sigma: 2
    augment: {scale: 0.25, rotation: 30}
    train:
      epochs: 210
      batch_size: 128
      lr: 0.001
      warmup_steps: 0
      schedule: step
      milestones: [170, 200]
      validate_every: 0  # train on everything, and report the last weights
      watch_every: 10  # show the reported score on the way, without choosing by it
    registry: {name: omnipose-lite-mpii}
