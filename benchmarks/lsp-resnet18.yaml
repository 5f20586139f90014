# UniPose+ on ResNet-18, from LSP and LSPET: the recipe that races MMPose's ResNet-18.
prepare: {resolution: 224, context: 2.5}

runs:
  lsp:
    init: imagenet
    model:
      name: unipose-resnet18
      input_size: [176, 144]
      heatmap_stride: 8
      rates: [1, 2, 3, 4]
      sigma: 0.9
      second_look: true  # moves in on a person who is small in the picture
    augment: {scale: 0.2, rotation: 20}
    train:
      epochs: 26
      batch_size: 32
      mix: [1, 1]  # an epoch is then one pass over LSP, however much of LSPET there is
      optimiser: muon
      lr: 0.003
      freeze: layer1
      peak_weight: 10
      validate_every: 4
