# UniPose+ on LSP, trained with LSPET: Tables 1 and 2 of its paper.
synthetic: {}
data:
  lsp: ../../data/lsp
  lspet: ../../data/lspet
prepare: {resolution: 496, context: 2.6}

runs:
  lsp:
    data: [lsp, lspet]
    init: imagenet
    model:
      name: unipose-resnet101
      input_size: [368, 368]
      rates: [6, 12, 18, 24]
      sigma: 3
    augment: {scale: 0.25, rotation: 30, shift: 0.1}  # zoom and shift are the random crop
    train:
      epochs: 100
      batch_size: 8
      lr: 0.0001
      warmup_steps: 0
      schedule: step
      milestones: [60, 85]
      validate_every: 0  # train on everything, and report the last weights
      watch_every: 10  # show the reported score on the way, without choosing by it
    registry: {name: unipose-lsp}
