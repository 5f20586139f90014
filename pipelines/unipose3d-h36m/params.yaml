# UniPose3D in stages: MPII, then Human3.6M mixed with MPII. Tables 5 and 7 of UniPose+.
synthetic: {}
data:
  mpii: ../../data/mpii
  h36m: ../../data/h36m
prepare: {resolution: 352, context: 2.4}

runs:
  mpii:
    data: [mpii]
    init: imagenet
    model:
      name: unipose-hrnet-w48
      input_size: [256, 256]
      rates: [6, 12, 18, 24]
      sigma: 3
    augment: {scale: 0.25, rotation: 30}
    train:
      epochs: 140
      batch_size: 32
      lr: 0.001
      warmup_steps: 0
      schedule: step
      milestones: [90, 120]
      validate_every: 0  # train on everything, and report the last weights

  h36m:
    data: [h36m, mpii]
    init: mpii
    model:
      name: unipose3d-hrnet-w48
      input_size: [256, 256]
      rates: [6, 12, 18, 24]
      sigma: 3
    augment: {scale: 0.25, rotation: 30}
    train:
      mix: [1, 1]
      depth_weight: 0.1
      epochs: 60
      batch_size: 32
      lr: 0.0001
      warmup_steps: 0
      schedule: step
      milestones: [45]
      validate_every: 0  # train on everything, and report the last weights
    registry: {name: unipose3d-h36m}

  # Optional, since the paper saw no gain from it: delete this run to skip it.
  geometric:
    data: [h36m, mpii]
    init: h36m
    model:
      name: unipose3d-hrnet-w48
      input_size: [256, 256]
      rates: [6, 12, 18, 24]
      sigma: 3
    augment: {scale: 0.25, rotation: 30}
    train:
      mix: [1, 1]
      depth_weight: 0.1
      geometric_weight: 0.01
      epochs: 15
      batch_size: 32
      lr: 0.0001
      warmup_steps: 0
      schedule: step
      milestones: []
      validate_every: 0  # train on everything, and report the last weights
    registry: {name: unipose3d-h36m-geometric}
