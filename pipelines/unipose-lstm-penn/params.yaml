# UniPose+LSTM on Penn Action: Table 4 of UniPose+.
synthetic: {}
data:
  penn: ../../data/penn_action
prepare: {resolution: 496, context: 2.6}

runs:
  penn:
    data: [penn]
    init: imagenet
    model:
      name: unipose-lstm-resnet101
      input_size: [368, 368]
      rates: [6, 12, 18, 24]
      sigma: 3
    augment: {scale: 0.3, rotation: 20, rotation_chance: 1.0}
    train:
      frames: 5
      epochs: 100
      batch_size: 1
      lr: 0.0001
      warmup_steps: 0
      schedule: step
      milestones: [60, 85]
      validate_every: 0  # train on everything, and report the last weights
      watch_every: 10  # show the reported score on the way, without choosing by it
    registry: {name: unipose-lstm-penn}
