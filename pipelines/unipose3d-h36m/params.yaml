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
      sigma: 1  # 8 pixels, as in HRNet
    augment: {scale: 0.25, rotation: 30}
    train:
      epochs: 140
      batch_size: 32
      lr: 0.001
      warmup_steps: 0
      schedule: step
      milestones: [90, 120]
      validate_every: 0  # train on everything, and report the last weights
      watch_every: 10  # show the reported score on the way, without choosing by it

  h36m:
    data: [h36m, mpii]
    init: mpii
    model:
      name: unipose3d-hrnet-w48
      input_size: [256, 256]
      rates: [6, 12, 18, 24]
      sigma: 1  # 8 pixels, as in HRNet
    augment: {scale: 0.25, rotation: 30}
    train:
      mix: [1, 1]
      depth_weight: 0.1
      epochs: 60
      samples_per_epoch: 44492  # as in Zhou et al.: MPII's 22,246 people, and as many in 3D
      batch_size: 32
      lr: 0.0001
      warmup_steps: 0
      schedule: step
      milestones: [45]
      validate_every: 0  # train on everything, and report the last weights
      watch_every: 10  # show the reported score on the way, without choosing by it
    registry: {name: unipose3d-h36m}

  # Optional, since the paper saw no gain from it: delete this run to skip it.
  geometric:
    data: [h36m, mpii]
    init: h36m
    model:
      name: unipose3d-hrnet-w48
      input_size: [256, 256]
      rates: [6, 12, 18, 24]
      sigma: 1  # 8 pixels, as in HRNet
    augment: {scale: 0.25, rotation: 30}
    train:
      mix: [1, 1]
      depth_weight: 0.1
      geometric_weight: 0.01
      epochs: 15
      samples_per_epoch: 44492
      batch_size: 32
      lr: 0.00001  # the rate at which `h36m` ends
      warmup_steps: 0
      schedule: step
      milestones: []
      validate_every: 0  # train on everything, and report the last weights
      watch_every: 10  # show the reported score on the way, without choosing by it
    registry: {name: unipose3d-h36m-geometric}
